// A cut's waveform, its borders, and playing it. Times are seconds in the recording.

const $ = (id) => document.getElementById(id);
const context = new AudioContext();
let shown = null;
let playing = null;

export const decode = (bytes) => context.decodeAudioData(bytes);

const share = (time) => (100 * (time - shown.window[0])) / (shown.window[1] - shown.window[0]);

function timeAt(event) {
  const box = $("sound").getBoundingClientRect();
  const [low, high] = shown.window;
  return low + (high - low) * Math.min(1, Math.max(0, (event.clientX - box.left) / box.width));
}

export function show(cut) {
  shown = cut;
  const canvas = $("wave");
  canvas.width = canvas.clientWidth;
  const pen = canvas.getContext("2d");
  const samples = cut.audio.getChannelData(0);
  const step = samples.length / canvas.width;
  const peaks = Array.from({ length: canvas.width }, (_, x) =>
    samples.subarray(x * step, (x + 1) * step).reduce((most, each) => Math.max(most, Math.abs(each)), 0),
  );
  const scale = (0.48 * canvas.height) / Math.max(1e-4, ...peaks);
  pen.fillStyle = "#3b8fd4";
  peaks.forEach((peak, x) => pen.fillRect(x, canvas.height / 2 - peak * scale, 1, 2 * peak * scale + 1));
  $("picture").src = cut.picture;
  showBorders();
}

function showBorders() {
  Object.assign($("span").style, { left: `${share(shown.start)}%`, right: `${100 - share(shown.end)}%` });
  $("times").textContent = `${shown.start.toFixed(2)} to ${shown.end.toFixed(2)} s of its recording`;
}

export function moveBorder(side, time) {
  const [low, high] = side === "start" ? [shown.window[0], shown.end - 0.1] : [shown.start + 0.1, shown.window[1]];
  shown[side] = Math.min(high, Math.max(low, time));
  showBorders();
}

export function stop() {
  const source = playing;
  playing = null;
  source?.stop();
  return Boolean(source);
}

export function play(cut, from = cut.start, to = cut.end) {
  stop();
  context.resume();
  const source = (playing = new AudioBufferSourceNode(context, { buffer: cut.audio }));
  const began = context.currentTime;
  source.connect(context.destination);
  source.onended = () => playing === source && (playing = null);
  source.start(0, Math.max(0, from - cut.window[0]), Math.max(0, to - from));
  (function follow() {
    const now = playing === source && cut === shown ? from + context.currentTime - began : -1;
    $("head").style.left = now < 0 ? "" : `${share(now)}%`;
    for (const word of $("words").children) word.classList.toggle("lit", word.dataset.from <= now && now < word.dataset.to);
    if (playing === source) requestAnimationFrame(follow);
  })();
}

// `moved` is called with the side when a border is let go. A click elsewhere plays from there.
export function listenToPointer(moved) {
  $("sound").onpointerdown = (down) => {
    const side = down.target.id;
    if (side !== "start" && side !== "end") return play(shown, timeAt(down), shown.window[1]);
    down.target.setPointerCapture(down.pointerId);
    down.target.onpointermove = (move) => {
      moveBorder(side, timeAt(move));
      down.target.onpointerup = () => moved(side);
    };
    down.target.onlostpointercapture = () => (down.target.onpointermove = down.target.onpointerup = null);
  };
  addEventListener("resize", () => shown && show(shown));
}
