// The scripts in this folder are joined in the order of their names. This one draws; it holds no state of the run.
const KEPT = "#3ddbb4", OTHER = "#f5b455", DIM = "#93a0b4", LINE = "#2b3545";
const TALKER_RADIUS = 0.8, INNER = 0.24, OUTER = 0.68;
const turn = (to, from) => ((((to - from) % 360) + 540) % 360) - 180;
const keepsEveryone = state => state.settings.azimuth_deg === null && !state.settings.follow;
const isKept = (talker, state) => keepsEveryone(state) || Math.abs(turn(talker.azimuth_deg, state.sector_deg)) <= state.settings.width_deg;

function drawRadar(canvas, about, state) {
  const size = Math.round(canvas.clientWidth * devicePixelRatio);
  if (canvas.width !== size) canvas.width = canvas.height = size;
  const pen = canvas.getContext("2d"), unit = size / 2;
  const at = (degrees, radius) => [unit * radius * Math.cos(degrees * Math.PI / 180), -unit * radius * Math.sin(degrees * Math.PI / 180)];
  const trace = points => { pen.beginPath(); points.forEach(point => pen.lineTo(...point)); };
  const disc = (centre, radius) => { pen.beginPath(); pen.arc(...centre, unit * radius, 0, 7); };
  const stroke = (colour, width) => { pen.strokeStyle = colour; pen.lineWidth = width * devicePixelRatio; pen.stroke(); };
  const fill = colour => { pen.fillStyle = colour; pen.fill(); };
  const write = (text, place, colour) => { pen.fillStyle = colour; pen.fillText(text, ...place); };
  pen.setTransform(1, 0, 0, 1, unit, unit);
  pen.clearRect(-unit, -unit, size, size);
  Object.assign(pen, { textAlign: "center", textBaseline: "middle", font: `${Math.max(unit / 22, 11 * devicePixelRatio)}px system-ui, sans-serif` });

  for (const radius of [INNER, (INNER + OUTER) / 2, OUTER, 0.88]) { disc([0, 0], radius); stroke(LINE, 1); }
  for (let degrees = 0; degrees < 360; degrees += 30) {
    trace([at(degrees, INNER), at(degrees, 0.88)]); stroke(LINE, 0.5);
    write(`${degrees}°`, at(degrees, 0.94), DIM);
  }
  const reach = Math.max(...about.positions.map(([x, y]) => Math.hypot(x, y)), 1e-9);
  for (const [x, y] of about.positions) { disc([x / reach * unit * 0.15, -y / reach * unit * 0.15], 0.016); fill("#e6ebf2"); }
  if (state.sector_deg === null) return write("With no known array, noise is removed but no talker can be chosen.", at(270, 0.36), DIM);

  const wedge = (middle, width, colour) => {
    const arc = (sign, radius) => Array.from({ length: 49 }, (_, n) => at(middle + sign * width * (n / 24 - 1), radius));
    trace([at(middle - width, INNER), ...arc(1, 0.88), ...arc(-1, INNER)]);
    fill(`${colour}22`);
    if (width < 180) stroke(`${colour}88`, 1);
  };
  wedge(state.sector_deg, keepsEveryone(state) ? 180 : state.settings.width_deg, KEPT);
  for (const degrees of state.settings.ignore_deg) wedge(degrees - state.settings.yaw_deg, 15, OTHER);
  if (!keepsEveryone(state)) { trace([at(state.beam_deg, INNER), at(state.beam_deg, 0.88)]); stroke(KEPT, 1.5); }

  const step = about.span_deg / state.histogram.length, top = Math.max(...state.histogram, 0.08);
  const radiusOf = share => INNER + (OUTER - INNER) * Math.sqrt(Math.min(share / top, 1));
  state.histogram.forEach((share, cell) => {
    const from = about.start_deg + (cell + 0.1) * step, to = from + 0.8 * step;
    trace([at(from, INNER), at(from, radiusOf(share)), at(to, radiusOf(share)), at(to, INNER)]); fill("#5b8fd6aa");
  });
  const floor = Math.max(1 - state.components.reduce((sum, each) => sum + each.weight, 0), 0) / state.histogram.length;
  trace(Array.from({ length: about.span_deg + 1 }, (_, n) => {
    const density = each => each.weight * step / 2.507 / each.spread_deg * Math.exp(-0.5 * (turn(about.start_deg + n, each.azimuth_deg) / each.spread_deg) ** 2);
    return at(about.start_deg + n, radiusOf(state.components.reduce((sum, each) => sum + density(each), floor)));
  }));
  stroke("#e6ebf2", 1.5);
  if (about.span_deg < 360) write("This array hears this half as a mirror of the other.", at(about.start_deg - 90, 0.4), DIM);

  for (const talker of state.talkers) {
    const colour = isKept(talker, state) ? KEPT : OTHER, place = at(talker.azimuth_deg, TALKER_RADIUS);
    disc(place, 0.055 + 0.04 * talker.activity); fill(`${colour}44`);
    disc(place, 0.052); fill(colour);
    write(talker.number, place, "#0d1117");
  }
}

const HEAT = [[5, 7, 11], [40, 22, 90], [150, 42, 115], [240, 110, 70], [252, 235, 170]];
const GREEN = [[5, 7, 11], [14, 70, 66], [61, 219, 180]];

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
