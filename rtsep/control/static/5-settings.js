// A field for each live setting that applies now.
const MAIN_SETTINGS = ["method", "max_attenuation_db", "volume_db"];
const AIMING_SETTINGS = ["width_deg", "lock_on"];
const UNITS = { _db: " dB", _deg: "°", _hz: " Hz", _ms: " ms", _s: " s" };
const TITLES = { lock_on: "Stay with the talker", width_deg: "Width to each side", yaw_deg: "Turn of the array" };
const HELD_MS = 500; // after it is moved, a field does not follow the server, whose word may be older
const fields = new Map();

function inputFor(name, control) {
  if (control.kind === "choice") return make("select", {}, ...control.choices.map(choice => make("option", {}, choice)));
  if (control.kind === "flag") return make("input", { type: "checkbox" });
  const step = about.parameters.includes(name) ? "any" : control.high - control.low > 1 ? 1 : 0.05;
  return make("input", { type: "range", min: control.low, max: control.high, step });
}

function change(name, value) {
  if (name === "lock_on" && !value) steer(state.sector_deg); // it stays where the talker has walked to
  else send("set", { [name]: value });
}

function addField(name, control) {
  const suffix = Object.keys(UNITS).find(each => name.endsWith(each)) ?? "";
  const words = name.slice(0, name.length - suffix.length).replaceAll("_", " ");
  const input = Object.assign(inputFor(name, control), { id: name }), shown = make("output");
  const property = control.kind === "flag" ? "checked" : "value";
  const label = make("label", { title: control.help, htmlFor: name }, TITLES[name] ?? words[0].toUpperCase() + words.slice(1));
  label.append(...(control.kind === "number" ? [shown] : []), input);
  let touched = 0;
  input.oninput = () => {
    touched = Date.now();
    change(name, input[property]);
  };
  fields.set(name, value => {
    label.hidden = !state.applies.includes(name);
    if (Date.now() - touched > HELD_MS && String(input[property]) !== String(value)) input[property] = value;
    if (control.kind === "number") say(shown, `${+value.toFixed(2)}${UNITS[suffix] ?? ""}`);
  });
  const isMain = MAIN_SETTINGS.includes(name) || about.parameters.includes(name);
  $(AIMING_SETTINGS.includes(name) ? "aiming" : isMain ? "controls" : "more").append(label);
}

function introduceSettings() {
  const focused = document.activeElement.id;
  fields.clear();
  for (const id of ["aiming", "controls", "more"]) $(id).replaceChildren();
  for (const name of new Set([...MAIN_SETTINGS, ...Object.keys(about.controls)])) {
    const control = about.controls[name];
    if (["number", "choice", "flag"].includes(control.kind) && !["azimuth_deg", "follow"].includes(name)) addField(name, control);
  }
  for (const option of $("method").options) option.title = about.methods[option.value] ?? "";
  $(focused)?.focus({ preventScroll: true });
}

function showSettings() {
  fields.forEach((update, name) => name in state.settings && update(state.settings[name]));
  say($("summary"), `${about.methods[state.settings.method] ?? "Your own method"}.`);
  $("further").hidden = [...$("more").children].every(label => label.hidden);
}
