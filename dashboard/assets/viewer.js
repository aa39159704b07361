// Windows the slices in the browser, so that no control waits for the server.
const AMBER = [255, 176, 0];

function bytes(base64) {
  const text = atob(base64), values = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) values[i] = text.charCodeAt(i);
  return values;
}

async function slicesOf(stack) {
  const answer = await fetch(`/images/${stack.id}`);
  if (!answer.ok) throw new Error((await answer.json()).detail ?? "The images could not be loaded.");
  return (await answer.json()).map((slice) => ({ ...slice, stack, hu: new Int16Array(bytes(slice.hu).buffer) }));
}

function paint(canvas, slice, [level, width], artefact) {
  const size = (canvas.width = canvas.height = slice.size);
  const picture = new ImageData(size, size), pixels = picture.data.fill(255);
  slice.hu.forEach((hu, i) => (pixels[4 * i] = pixels[4 * i + 1] = pixels[4 * i + 2] = ((hu - level) / width + 0.5) * 255));
  if (artefact) tint(pixels, size, bytes(slice.heat[artefact]));
  canvas.getContext("2d").putImageData(picture, 0, 0);
}

// A light wash with an outline at half the peak, which hides little of what it points at.
function tint(pixels, size, halfSizeHeat) {
  const heat = (x, y) => halfSizeHeat[(y >> 1) * Math.ceil(size / 2) + (x >> 1)];
  const edge = Math.max(halfSizeHeat.reduce((a, b) => Math.max(a, b)) / 2, 40);
  for (let y = 1; y < size - 1; y++) {
    for (let x = 1; x < size - 1; x++) {
      const here = heat(x, y);
      const outline = here > edge && Math.min(heat(x - 1, y), heat(x + 1, y), heat(x, y - 1), heat(x, y + 1)) <= edge;
      const share = outline ? 1 : (0.3 * here) / 255, at = 4 * (y * size + x);
      if (share) for (let c = 0; c < 3; c++) pixels[at + c] += (AMBER[c] - pixels[at + c]) * share;
    }
  }
}

function start(root, data, slices) {
  const find = (selector) => root.querySelector(selector);
  const canvas = find("canvas"), slider = find("[type=range]"), heat = find("[type=checkbox]"), classes = find("select");
  let window = data.windows[data.first_window];

  const presets = Object.entries(data.windows).map(([name, preset]) => {
    const button = Object.assign(document.createElement("button"), { textContent: name, preset });
    button.onclick = () => draw((window = preset));
    return find(".presets").appendChild(button);
  });
  classes.append(...data.classes.map((found) => new Option(found.label, found.name)));
  slider.max = slices.length - 1;
  slider.disabled = slices.length < 2;
  heat.checked = data.heat;

  function draw() {
    const slice = slices[slider.value];
    paint(canvas, slice, window, heat.checked && classes.value);
    find(".where").textContent = `${slice.stack.name}\nSlice ${slice.index + 1} of ${slice.stack.slices}`;
    find(".window").textContent = `L ${Math.round(window[0])}  W ${Math.round(window[1])}`;
    for (const button of presets) button.ariaPressed = button.preset === window;
  }

  function showWorst() {
    const { stack, slice } = data.classes[classes.selectedIndex];
    const worst = slices.findIndex((kept) => kept.stack.id === stack && kept.index === slice);
    if (worst >= 0) slider.value = worst;
    draw();
  }

  slider.oninput = heat.onchange = draw;
  classes.onchange = () => showWorst(classes.blur());
  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.onpointerleave = () => (find(".probe").textContent = "");
  canvas.onpointermove = (event) => {
    const huPerPixel = window[1] / 300;
    if (event.buttons) {
      return draw((window = [window[0] + event.movementY * huPerPixel, Math.max(1, window[1] + event.movementX * huPerPixel)]));
    }
    const { hu, size } = slices[slider.value];
    const [x, y] = [event.offsetX, event.offsetY].map((at) => Math.floor((at / canvas.clientWidth) * size));
    find(".probe").textContent = `${hu[y * size + x] ?? "–"} HU`;
  };
  const step = (by) => () => draw((slider.value = Number(slider.value) + by));
  onKeys(root, {
    ArrowLeft: step(-1),
    ArrowRight: step(1),
    H: () => heat.click(),
    W: () => presets[(presets.findIndex((button) => button.preset === window) + 1) % presets.length].click(),
  });
  showWorst();
  find(".problem").remove();
}

export default function ({ data, parentElement }) {
  const root = parentElement.querySelector(".viewer");
  if (!isNew(root)) return;
  Promise.all(data.stacks.map(slicesOf))
    .then((loaded) => start(root, data, loaded.flat()))
    .catch((error) => (root.querySelector(".problem").textContent = error.message));
}
