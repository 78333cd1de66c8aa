// A photo as the model's square, by the steps of fewleaf's `read_square`. A canvas's own scaling differs by browser.

const STRIP = 1 << 21; // pixels read at a time: phones refuse a canvas as large as their camera's photos
const ONE = 1 << 22; // Pillow's fixed point
// An EXIF orientation other than 1, in either byte order. Chromium ignores it in a WebP.
const TURNED = /EXIF.*(\x01\x12\0\x03\0{3}\x01\0|\x12\x01\x03\0\x01\0{3})[\x02-\x08]/s;
const text = (bytes) => new TextDecoder("latin1").decode(bytes);

// Resolves to an upright bitmap, and the file's bytes if it is a JPEG. Rejects with the reason why not.
export async function openPhoto(file) {
  const fail = (cause) => Promise.reject(new Error(cause));
  const bytes = new Uint8Array(await file.arrayBuffer().catch(() => fail("the file can't be opened")));
  const isJpeg = bytes[0] === 0xff && bytes[1] === 0xd8;
  if (!bytes.length) return fail("the file is empty");
  if (isJpeg && !hasEnd(bytes)) return fail("the file is cut short");
  const start = text(bytes.subarray(0, 12));
  if (start.endsWith("WEBP") && TURNED.test(text(bytes))) return fail("browsers may show this WebP turned; use a JPEG");
  const isHeic = /ftyp(hei|hev|mif1)/.test(start);
  const cause = isHeic ? "this browser can't read HEIC; use a JPEG" : "not a photo that this browser reads, or too large";
  return { jpeg: isJpeg && bytes, bitmap: await createImageBitmap(new Blob([bytes])).catch(() => fail(cause)) };
}

// size × size × RGB. With `scaledDecode`, Chromium gives the very pixels that Pillow does: both use libjpeg-turbo.
export async function readSquare({ bitmap, jpeg }, size, crop, scaledDecode) {
  // Pillow decodes a JPEG at up to an eighth, averages blocks down to thrice the size or so, and then resamples.
  const scale = [8, 4, 2].find((each) => jpeg && Math.min(bitmap.width, bitmap.height) >= each * size) ?? 1;
  const sides = [bitmap.width, bitmap.height].map((side) => Math.ceil(side / scale));
  const small = scaledDecode && scale > 1 && (await decodeAt(jpeg, ...sides).catch(() => null));
  const [x, y] = sides.map((side) => {
    const length = crop === "centre" ? Math.min(...sides) : side;
    const factor = Math.floor(length / size / 3) || 1;
    return { start: (side - length) / 2 / factor, length: length / factor, block: small ? factor : scale * factor };
  });
  const blocks = averageBlocks(small || bitmap, x.block, y.block);
  if (small) small.close();
  return resampleRows(resampleRows(blocks, x, size), y, size).data;
}

// The size is only a wish, so this may resolve to nothing.
async function decodeAt(data, desiredWidth, desiredHeight) {
  const decoder = new ImageDecoder({ data, type: "image/jpeg", desiredWidth, desiredHeight });
  const { image } = await decoder.decode();
  const bitmap = await createImageBitmap(image);
  image.close();
  decoder.close();
  return bitmap.width === desiredWidth && bitmap.height === desiredHeight ? bitmap : bitmap.close();
}

export async function thumbnail({ bitmap }, side) {
  const context = whiteCanvas(side, side);
  const length = Math.min(bitmap.width, bitmap.height);
  context.imageSmoothingQuality = "medium";
  context.drawImage(bitmap, (bitmap.width - length) / 2, (bitmap.height - length) / 2, length, length, 0, 0, side, side);
  return new FileReaderSync().readAsDataURL(await context.canvas.convertToBlob({ type: "image/jpeg", quality: 0.7 }));
}

// Browsers may paint the missing part of a JPEG grey. The segments are skipped, since EXIF holds a whole small JPEG.
function hasEnd(bytes) {
  let at = 2;
  while (bytes[at] === 0xff && bytes[at + 1] !== 0xda) {
    at += bytes[at + 1] === 0xff ? 1 : 2 + bytes[at + 2] * 256 + bytes[at + 3];
  }
  for (; at < bytes.length; at++) if (bytes[at] === 0xff && bytes[at + 1] === 0xd9) return true;
  return false;
}

function whiteCanvas(width, height) {
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.fillStyle = "white"; // what shows through a transparent photo
  context.fillRect(0, 0, width, height);
  return context;
}

function averageBlocks(bitmap, across, down) {
  const [width, height] = [Math.ceil(bitmap.width / across), Math.ceil(bitmap.height / down)];
  const stripRows = Math.min(height, Math.ceil(STRIP / bitmap.width / down));
  const context = whiteCanvas(bitmap.width, stripRows * down);
  const data = new Uint8Array(width * height * 3);
  const stride = bitmap.width;
  for (let first = 0; first < height; first += stripRows) {
    context.fillRect(0, 0, stride, stripRows * down);
    context.drawImage(bitmap, 0, -first * down);
    const strip = context.getImageData(0, 0, stride, stripRows * down).data;
    for (let y = first; y < Math.min(height, first + stripRows); y++) {
      const rows = Math.min(down, bitmap.height - y * down);
      for (let x = 0; x < width; x++) {
        const columns = Math.min(across, stride - x * across);
        let red = 0, green = 0, blue = 0;
        for (let row = 0; row < rows; row++) {
          const from = (((y - first) * down + row) * stride + x * across) * 4;
          for (let at = from; at < from + columns * 4; at += 4) {
            red += strip[at];
            green += strip[at + 1];
            blue += strip[at + 2];
          }
        }
        const to = (y * width + x) * 3, count = rows * columns;
        data[to] = red / count + 0.5;
        data[to + 1] = green / count + 0.5;
        data[to + 2] = blue / count + 0.5;
      }
    }
  }
  return { data, width, height };
}

// Each row's span becomes `size` pixels. The result is transposed, so that a second call does the columns.
function resampleRows({ data, width, height }, { start, length }, size) {
  const result = new Uint8ClampedArray(size * height * 3);
  const step = length / size, reach = Math.max(step, 1);
  for (let x = 0; x < size; x++) {
    const centre = start + (x + 0.5) * step;
    const first = Math.max(0, Math.trunc(centre - 2 * reach + 0.5));
    const count = Math.min(width, Math.trunc(centre + 2 * reach + 0.5)) - first;
    const shares = Array.from({ length: count }, (_, at) => bicubic(Math.abs(first + at + 0.5 - centre) / reach));
    const total = shares.reduce((sum, share) => sum + share);
    const weights = Int32Array.from(shares, (share) => Math.round((share / total) * ONE));
    for (let y = 0; y < height; y++) {
      for (let channel = 0; channel < 3; channel++) {
        let sum = ONE / 2;
        for (let at = 0; at < count; at++) sum += weights[at] * data[(y * width + first + at) * 3 + channel];
        result[(x * height + y) * 3 + channel] = Math.floor(sum / ONE);
      }
    }
  }
  return { data: result, width: height, height: size };
}

const bicubic = (x) => (x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0);
