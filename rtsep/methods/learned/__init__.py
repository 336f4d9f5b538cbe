"""The learned method: adaptive beams, the features drawn from them, and the network."""
