// Plays the blocks that the server sends when it is playing a file.
class Speaker {
  static LEAD_S = 0.15;
  static MOST_AHEAD_S = 0.6;

  constructor(rateHz, channels) {
    Object.assign(this, { rateHz, channels, context: new AudioContext({ sampleRate: rateHz }), due: 0 });
  }

  play(bytes) {
    const samples = new Float32Array(bytes), now = this.context.currentTime;
    if (this.due > now + Speaker.MOST_AHEAD_S) return;
    const buffer = this.context.createBuffer(this.channels, samples.length / this.channels, this.rateHz);
    for (let channel = 0; channel < this.channels; channel++) {
      buffer.copyToChannel(samples.filter((_, index) => index % this.channels === channel), channel);
    }
    if (this.due < now) this.due = Math.ceil((now + Speaker.LEAD_S) * this.rateHz) / this.rateHz;
    const source = new AudioBufferSourceNode(this.context, { buffer });
    source.connect(this.context.destination);
    source.start(this.due);
    this.due += buffer.duration;
  }
}
