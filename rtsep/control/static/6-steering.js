// Choosing whom to hear: by the buttons, the radar and the keys.
const NEAR_DEG = 10, DRAG_PX = 8, STEP_DEG = 5, WIDEN_DEG = 2;
const MODES = {
  everyone: "Keeps all speech, from any side.",
  follow: "Keeps whoever holds the floor.",
  sector: "Keeps only speech from within the sector.",
};
let isIgnoring = false; // the next direction that is chosen is ignored, not steered to
let gesture = null;

const inRoom = degrees => wrapped(degrees + state.settings.yaw_deg);
const steer = degrees => send("set", { azimuth_deg: inRoom(degrees), lock_on: false });

function setMode(name) {
  if (name !== "sector") send("set", { azimuth_deg: null, lock_on: false, follow: name === "follow" });
  else if (mode() !== "sector") steer(state.sector_deg ?? 0);
}

function choose(degrees, talker) {
  if (isIgnoring) send("set", { ignore_deg: [...state.settings.ignore_deg, inRoom(talker?.azimuth_deg ?? degrees)] });
  else if (talker) send("pick", talker.number);
  else steer(degrees);
  isIgnoring = false;
}

function chooseTalker(number) {
  const talker = state.talkers.find(each => each.number === number);
  if (talker) choose(talker.azimuth_deg, talker);
  else notify(`There is no talker ${number} now.`);
}

// Keeps each button that is still wanted, so that one under the pointer is not replaced in mid-click.
function showButtons(row, wanted, onClick) {
  const buttons = new Map([...row.children].map(button => [Number(button.value), button]));
  for (const { value, text, pressed } of wanted) {
    const button = buttons.get(value) ?? row.appendChild(make("button", { value, onclick: () => onClick(value) }));
    say(button, text);
    if (pressed !== undefined) press(button, pressed);
    buttons.delete(value);
  }
  buttons.forEach(button => button.remove());
}

function showSteering() {
  $("room").hidden = !state.steers;
  if (!state.steers) return;
  for (const name of Object.keys(MODES)) $(name).checked = mode() === name;
  say($("meaning"), isIgnoring ? "Now choose the talker or the direction to ignore." : MODES[mode()]);
  press($("ignore"), isIgnoring);
  const talkers = state.talkers.map(talker => (
    { value: talker.number, text: `Talker ${talker.number} at ${written(talker.azimuth_deg)}`, pressed: isKept(talker) }
  ));
  showButtons($("talkers"), talkers.sort((one, other) => one.value - other.value), chooseTalker);
  const ignored = state.settings.ignore_deg.map(value => (
    { value, text: `Ignoring ${written(value - state.settings.yaw_deg)} ✕` }
  ));
  showButtons($("ignored"), ignored, value => send("set", { ignore_deg: state.settings.ignore_deg.filter(each => each !== value) }));
  $("radar").setAttribute("aria-valuenow", wrapped(state.sector_deg ?? 0));
  new Radar($("radar")).draw();
}

// Nothing is steered until it is clear what the gesture is: a finger that moves up or down is scrolling.
$("radar").onpointerdown = event => {
  if (!isUsable() || event.button) return;
  $("radar").setPointerCapture(event.pointerId);
  gesture = { x: event.clientX, y: event.clientY, isDrag: false };
};
$("radar").onpointermove = event => {
  if (!gesture || isIgnoring) return;
  const across = Math.abs(event.clientX - gesture.x), down = Math.abs(event.clientY - gesture.y);
  gesture.isDrag ||= event.pointerType === "touch" ? across > Math.max(down, DRAG_PX) : Math.hypot(across, down) > DRAG_PX;
  if (gesture.isDrag) steer(azimuthAt(event));
};
$("radar").onpointerup = event => {
  const degrees = azimuthAt(event), apart = talker => Math.abs(turn(talker.azimuth_deg, degrees));
  if (gesture && !gesture.isDrag) choose(degrees, state.talkers.find(talker => apart(talker) < NEAR_DEG));
  gesture = null;
};
$("radar").onpointercancel = () => (gesture = null);
for (const name of Object.keys(MODES)) $(name).onchange = () => setMode(name);
$("ignore").onclick = () => (isIgnoring = !isIgnoring);

function widen(byDeg) {
  const { low, high } = about.controls.width_deg;
  send("set", { width_deg: Math.min(Math.max(state.settings.width_deg + byDeg, low), high) });
}

// Letters and digits do the same wherever the focus is. The arrows are left to a field that has it.
function actionFor(event) {
  const key = event.key.toLowerCase();
  if (key === "b") return $("compare").hidden ? null : () => $("compare").click();
  if (!state.steers) return null;
  if (/^[1-9]$/.test(key)) return () => chooseTalker(Number(key));
  const letters = { e: () => setMode("everyone"), f: () => setMode("follow"), s: () => setMode("sector"), i: $("ignore").onclick };
  const arrows = { arrowleft: () => steer(state.sector_deg + STEP_DEG), arrowright: () => steer(state.sector_deg - STEP_DEG) };
  const widths = { arrowup: () => widen(WIDEN_DEG), arrowdown: () => widen(-WIDEN_DEG) };
  const keys = { ...letters, ...(!event.target.matches("input, select") && arrows), ...(event.target === $("radar") && widths) };
  return keys[key];
}

document.onkeydown = event => {
  if (!isUsable() || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = actionFor(event);
  if (action || (event.target.matches("select") && /^[a-z0-9]$/i.test(event.key))) event.preventDefault();
  action?.();
};
