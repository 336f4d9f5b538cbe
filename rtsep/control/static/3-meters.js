// The spectrograms, the microphones' levels and the hearing aid's gain.
const HEAT = [[5, 7, 11], [40, 22, 90], [150, 42, 115], [240, 110, 70], [252, 235, 170]];
const GREEN = [[5, 7, 11], [14, 70, 66], [61, 219, 180]];
const SHOWN_RANGE_DB = 65, FALL_DB = 0.02;
let loudestDb = -60;

// Scroll by one column and draw `shares`, from 0 to 1, with the lowest frequency at the bottom.
function pushColumn(canvas, shares, palette) {
  const pen = canvas.getContext("2d"), column = pen.createImageData(1, shares.length);
  shares.forEach((share, bin) => {
    const place = Math.min(Math.max(share, 0), 0.999) * (palette.length - 1), below = Math.floor(place);
    const colour = palette[below].map((part, index) => part + (place - below) * (palette[below + 1][index] - part));
    column.data.set([...colour, 255], 4 * (shares.length - 1 - bin));
  });
  pen.drawImage(canvas, -1, 0);
  pen.putImageData(column, canvas.width - 1, 0);
}

function pushSpectra() {
  loudestDb = Math.max(loudestDb - FALL_DB, ...state.before);
  for (const name of ["before", "after"]) {
    pushColumn($(name), state[name].map(level => 1 + (level - loudestDb) / SHOWN_RANGE_DB), HEAT);
  }
  pushColumn($("mask"), state.after.map((level, bin) => 10 ** ((level - state.before[bin]) / 30)), GREEN);
}

function introduceMeters() {
  const meter = () => make("meter", { min: -80, max: 0, high: -3, optimum: -40 });
  $("levels").replaceChildren(...about.channels.map(() => make("div", {}, make("span"), meter())));
  say($("axes"), `The last 10 seconds, from 0 to ${Math.round(about.top_hz / 1000)} kHz`);
  const row = (tag, title) => make("tr", {}, make("th", {}, title), ...about.bands_hz.map(hz => make(tag, {}, String(hz / 1000).replace(/^0/, ""))));
  const ears = about.outputs === 2 ? ["Left", "Right"] : ["Gain"];
  $("gains").replaceChildren(row("th", "kHz"), ...ears.map(ear => row("td", ear)));
}

function showMeters() {
  [...$("levels").children].forEach((cell, mic) => {
    say(cell.firstChild, `Channel ${about.channels[mic]}${state.faults[mic] ? `: ${state.faults[mic]}` : ""}`);
    cell.className = state.faults[mic] ? "faulty" : "";
    cell.lastChild.value = state.levels[mic];
  });
  $("fitting").hidden = !state.gains_db;
  state.gains_db?.forEach((gains, ear) => {
    gains.forEach((gain, band) => say($("gains").children[1 + ear].children[1 + band], String(gain)));
  });
}
