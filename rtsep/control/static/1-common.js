// The scripts in this folder are joined in the order of their names. Text from the server only goes into textContent.
const KEPT = "#3ddbb4", OTHER = "#f5b455", IGNORED = "#ff8080", DIM = "#93a0b4", LINE = "#2b3545", BRIGHT = "#e6ebf2";
const IGNORED_WIDTH_DEG = 15;

// What the server last said: `about` changes seldom, and `state` 25 times a second.
let about, state;

const $ = id => document.getElementById(id);
const turn = (to, from) => ((((to - from) % 360) + 540) % 360) - 180;
const wrapped = degrees => ((Math.round(degrees) % 360) + 360) % 360;
const written = degrees => `${wrapped(degrees)}°`;
const press = (button, on) => button.setAttribute("aria-pressed", Boolean(on));

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Leaves text that has not changed alone, so that a selection in it lasts and a screen reader does not repeat it.
function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function mode() {
  if (state.settings.azimuth_deg !== null) return "sector";
  return state.settings.follow ? "follow" : "everyone";
}

const ignoredDirections = () => state.settings.ignore_deg.map(degrees => degrees - state.settings.yaw_deg);

function isKept(talker) {
  const isNear = (degrees, width) => Math.abs(turn(talker.azimuth_deg, degrees)) <= width;
  if (ignoredDirections().some(degrees => isNear(degrees, IGNORED_WIDTH_DEG))) return false;
  return mode() === "everyone" || isNear(state.sector_deg, state.settings.width_deg);
}
