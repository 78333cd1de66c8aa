// Zooming and moving a picture: by wheel, drag, pinch, double click or call.
const MOST = 12;

export class Zoom {
  #stage;
  #picture;
  #pointers = new Map();
  #scale = 1;
  #x = 0; // of the picture's centre, from the stage's
  #y = 0;

  constructor(stage, picture) {
    [this.#stage, this.#picture] = [stage, picture];
    stage.onwheel = (event) => {
      event.preventDefault();
      this.by(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 400)), this.#place(event)); // a touchpad's pinch has ctrlKey
    };
    stage.ondblclick = (event) => this.by(this.#scale > 1 ? 0 : 3, this.#place(event));
    stage.onpointerdown = (event) => {
      stage.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, this.#place(event));
    };
    stage.onpointermove = (event) => this.#pointers.has(event.pointerId) && this.#drag(event);
    stage.onlostpointercapture = (event) => this.#pointers.delete(event.pointerId);
  }

  // Keeps the point at `x`, `y` where it is. A factor of 0 shows the whole picture.
  by(factor, { x, y } = { x: 0, y: 0 }) {
    const scale = Math.max(1, Math.min(MOST, this.#scale * factor));
    const growth = scale / this.#scale - 1;
    this.#scale = scale;
    this.move((this.#x - x) * growth, (this.#y - y) * growth);
  }

  move(right, down) {
    const { clientWidth: width, clientHeight: height } = this.#stage;
    const shape = this.#picture.naturalWidth / this.#picture.naturalHeight || 1;
    const shown = Math.min(width, height * shape) * this.#scale;
    const within = (value, spare) => Math.sign(value) * Math.min(Math.abs(value), Math.max(0, spare / 2));
    this.#x = within(this.#x + right, shown - width);
    this.#y = within(this.#y + down, shown / shape - height);
    this.#picture.parentElement.style.transform = `translate(${this.#x}px, ${this.#y}px) scale(${this.#scale})`;
    this.#stage.classList.toggle("zoomed", this.#scale > 1);
  }

  #place({ clientX, clientY }) {
    const { left, top, width, height } = this.#stage.getBoundingClientRect();
    return { x: clientX - left - width / 2, y: clientY - top - height / 2 };
  }

  #drag(event) {
    const [was, now] = [this.#pointers.get(event.pointerId), this.#place(event)];
    const other = [...this.#pointers.values()].find((place) => place !== was);
    const gap = ({ x, y }) => Math.hypot(x - other.x, y - other.y) || 1;
    this.#pointers.set(event.pointerId, now);
    if (other) this.by(gap(now) / gap(was), other);
    else this.move(now.x - was.x, now.y - was.y);
  }
}
