// The array from above. Radii are shares of half the canvas.
const INNER = 0.24, OUTER = 0.66, TALKER_RADIUS = 0.76, RIM = 0.84, LABELS = 0.915;
const SIDES = { 0: "Front", 90: "Left", 180: "Back", 270: "Right" };

// A head is drawn as it is worn, facing up the page.
const viewDeg = () => (about.on_a_head ? 90 : 0);

function azimuthAt(event) {
  const box = $("radar").getBoundingClientRect();
  const x = event.clientX - box.left - box.width / 2, y = box.top + box.height / 2 - event.clientY;
  return (Math.atan2(y, x) * 180) / Math.PI - viewDeg();
}

class Radar {
  constructor(canvas) {
    const size = Math.round(canvas.clientWidth * devicePixelRatio);
    if (canvas.width !== size) canvas.width = canvas.height = size;
    this.unit = size / 2;
    this.pen = canvas.getContext("2d");
    this.pen.setTransform(1, 0, 0, 1, this.unit, this.unit);
    this.pen.clearRect(-this.unit, -this.unit, size, size);
    const font = `${Math.max(this.unit / 22, 11 * devicePixelRatio)}px system-ui, sans-serif`;
    Object.assign(this.pen, { textAlign: "center", textBaseline: "middle", font });
  }

  at(degrees, radius) {
    const angle = ((degrees + viewDeg()) * Math.PI) / 180;
    return [this.unit * radius * Math.cos(angle), -this.unit * radius * Math.sin(angle)];
  }

  trace(points) {
    this.pen.beginPath();
    points.forEach(point => this.pen.lineTo(...point));
    return this;
  }

  disc(centre, radius) {
    this.pen.beginPath();
    this.pen.arc(...centre, this.unit * radius, 0, 2 * Math.PI);
    return this;
  }

  stroke(colour, width) {
    Object.assign(this.pen, { strokeStyle: colour, lineWidth: width * devicePixelRatio });
    this.pen.stroke();
  }

  fill(colour) {
    this.pen.fillStyle = colour;
    this.pen.fill();
    return this;
  }

  write(text, place, colour) {
    this.pen.fillStyle = colour;
    this.pen.fillText(text, ...place);
  }

  drawGrid() {
    for (const radius of [INNER, (INNER + OUTER) / 2, OUTER, RIM]) this.disc([0, 0], radius).stroke(LINE, 1);
    for (let degrees = 0; degrees < 360; degrees += 30) {
      this.trace([this.at(degrees, INNER), this.at(degrees, RIM)]).stroke(LINE, 0.5);
      const side = about.on_a_head && SIDES[degrees], [x, y] = this.at(degrees, LABELS);
      if (side) this.write(side, [x, y - this.unit * 0.03], BRIGHT);
      this.write(written(degrees), [x, side ? y + this.unit * 0.035 : y], DIM);
    }
    if (about.span_deg < 360) this.write("Heard as a mirror image of the other half", this.at(about.start_deg - 90, 0.4), DIM);
  }

  drawArray() {
    if (about.on_a_head) {
      this.trace([this.at(-18, 0.13), this.at(0, 0.19), this.at(18, 0.13)]).fill(DIM);
      for (const degrees of [90, 270]) this.disc(this.at(degrees, 0.145), 0.042).fill(DIM);
      this.disc([0, 0], 0.14).fill(LINE).stroke(DIM, 1.5);
    }
    const reach = Math.max(...about.positions.map(([x, y]) => Math.hypot(x, y)), 1e-9);
    for (const [x, y] of about.positions) {
      this.disc(this.at((Math.atan2(y, x) * 180) / Math.PI, (0.15 * Math.hypot(x, y)) / reach), 0.016).fill(BRIGHT);
    }
  }

  drawWedge(middle, width, colour) {
    const arc = (sign, radius) => Array.from({ length: 49 }, (_, n) => this.at(middle + sign * width * (n / 24 - 1), radius));
    this.trace([this.at(middle - width, INNER), ...arc(1, RIM), ...arc(-1, INNER)]).fill(`${colour}26`);
    if (width < 180) this.stroke(`${colour}88`, 1);
  }

  drawAim() {
    const everyone = mode() === "everyone";
    this.drawWedge(state.sector_deg, everyone ? 180 : state.settings.width_deg, KEPT);
    for (const degrees of ignoredDirections()) this.drawWedge(degrees, IGNORED_WIDTH_DEG, IGNORED);
    if (!everyone) this.trace([this.at(state.beam_deg, INNER), this.at(state.beam_deg, RIM)]).stroke(KEPT, 1.5);
  }

  drawDirections() {
    const step = about.span_deg / state.histogram.length, top = Math.max(...state.histogram, 0.08);
    const radiusOf = share => INNER + (OUTER - INNER) * Math.sqrt(Math.min(share / top, 1));
    state.histogram.forEach((share, cell) => {
      const from = about.start_deg + (cell + 0.1) * step, to = from + 0.8 * step, radius = radiusOf(share);
      this.trace([this.at(from, INNER), this.at(from, radius), this.at(to, radius), this.at(to, INNER)]).fill("#5b8fd6aa");
    });
    const explained = state.components.reduce((sum, each) => sum + each.weight, 0);
    const fitted = degrees => state.components.reduce((sum, each) => {
      const offset = turn(degrees, each.azimuth_deg) / each.spread_deg;
      return sum + ((each.weight * step) / Math.sqrt(2 * Math.PI) / each.spread_deg) * Math.exp(-0.5 * offset ** 2);
    }, Math.max(1 - explained, 0) / state.histogram.length);
    const angles = Array.from({ length: about.span_deg + 1 }, (_, n) => about.start_deg + n);
    this.trace(angles.map(degrees => this.at(degrees, radiusOf(fitted(degrees))))).stroke(BRIGHT, 1.5);
  }

  drawTalkers() {
    for (const talker of state.talkers) {
      const colour = isKept(talker) ? KEPT : OTHER, place = this.at(talker.azimuth_deg, TALKER_RADIUS);
      this.disc(place, 0.055 + 0.04 * talker.activity).fill(`${colour}44`);
      this.disc(place, 0.052).fill(colour);
      this.write(talker.number, place, "#0d1117");
    }
  }

  draw() {
    this.drawGrid();
    this.drawArray();
    if (state.sector_deg === null) return;
    this.drawAim();
    this.drawDirections();
    this.drawTalkers();
  }
}
