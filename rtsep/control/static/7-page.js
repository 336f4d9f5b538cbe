// The connection, and the buttons that are about the run as a whole.
const WATCH_MS = 500, MOST_SILENT_WATCHES = 4, NOTICE_MS = 6000;
let socket, speaker, noticeTimer, silentWatches = 0, isDrawn = true;

const isLost = () => silentWatches >= MOST_SILENT_WATCHES;
const isUsable = () => Boolean(state?.connected) && !isLost();

function send(verb, argument) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ [verb]: argument }));
}

function notify(text) {
  say($("notice"), text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => say($("notice"), ""), NOTICE_MS);
}

function showConnection() {
  const deviceLost = state && !state.connected ? `${state.source} is disconnected. Waiting for it to come back.` : "";
  say($("alert"), isLost() ? "Disconnected from rtsep. This page carries on when it is running again." : deviceLost);
  $("page").disabled = !isUsable();
  for (const id of isUsable() ? [] : ["delay", "load", "dropouts"]) say($(id), "–");
}

function listen(wanted) {
  speaker?.context.close();
  speaker = wanted ? new Speaker(about.rate_hz, about.outputs) : undefined;
  press($("listen"), speaker);
}

function introduce(introduction) {
  about = introduction;
  state = undefined; // it may be of another run
  introduceSettings();
  introduceMeters();
  $("listen").hidden = !about.audible;
  if (speaker && (!about.audible || speaker.rateHz !== about.rate_hz || speaker.channels !== about.outputs)) listen(about.audible);
}

function recordingText({ folder, seconds, is_open, failure }) {
  if (failure) return failure;
  return is_open ? `Recording to ${folder}: ${Math.floor(seconds)} s` : `Saved ${seconds.toFixed(1)} s in ${folder}`;
}

function draw() {
  isDrawn = true;
  if (!state) return;
  say($("source"), [state.source, about.array].filter(Boolean).join(" · "));
  say($("delay"), `${state.delay_ms.toFixed(1)} ms`);
  say($("load"), `${(100 * state.load).toFixed(1)}%`);
  say($("dropouts"), String(state.dropouts));
  say($("echo"), state.has_echo ? "being cancelled" : "none heard");
  $("dropouts").parentElement.hidden = state.dropouts === null;
  $("echo").parentElement.hidden = !about.hears_playback;
  $("compare").hidden = !state.applies.includes("max_attenuation_db");
  press($("compare"), state.comparing);
  press($("record"), state.recording?.is_open);
  say($("record"), state.recording?.is_open ? "Stop" : "Record");
  say($("recording"), state.recording ? recordingText(state.recording) : "");
  $("recording").className = state.recording?.failure ? "faulty" : "";
  showConnection();
  showSettings();
  showSteering();
  showMeters();
}

// A slow phone draws fewer frames, and so never falls behind the server.
function receive(latest) {
  state = latest;
  silentWatches = 0;
  if (state.connected) pushSpectra();
  if (isDrawn) requestAnimationFrame(draw);
  isDrawn = false;
}

function download(text) {
  const link = make("a", { href: URL.createObjectURL(new Blob([text], { type: "text/yaml" })), download: "rtsep-config.yaml" });
  link.click();
  URL.revokeObjectURL(link.href);
}

function connect() {
  const handlers = { introduction: introduce, state: receive, config: download, error: notify };
  socket?.close();
  socket = Object.assign(new WebSocket(`ws://${location.host}/socket${location.search}`), { binaryType: "arraybuffer" });
  socket.onmessage = ({ data }) => {
    if (typeof data !== "string") return speaker?.play(data);
    for (const [kind, content] of Object.entries(JSON.parse(data))) handlers[kind](content);
  };
}

// Silence is counted in watches, not in time: a page that was asleep, or busy, first gets to reconnect.
function watch() {
  if (!document.hidden) silentWatches += 1;
  const isStuck = silentWatches % (3 * MOST_SILENT_WATCHES) === 0 && isLost();
  if (socket.readyState === WebSocket.CLOSED || isStuck) connect();
  showConnection();
}

$("listen").onclick = () => listen(!speaker);
$("compare").onclick = () => send("compare", !state.comparing);
$("record").onclick = () => send("record", !state.recording?.is_open);
$("save").onclick = () => send("save", true);
connect();
setInterval(watch, WATCH_MS);
