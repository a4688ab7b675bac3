const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const shortened = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function scaled(value, step, units) {
  const power = Math.min(Math.floor(Math.log(Math.max(value, 1)) / Math.log(step) + 1e-9), units.length - 1);
  return `${threeDigits.format(value / step ** power)} ${units[power]}`;
}

export const whole = (n) => n.toLocaleString("en");
export const compact = (n) => shortened.format(n);
export const bytes = (n) => scaled(n, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
export const nanos = (n) => scaled(n, 1000, ["ns", "µs", "ms", "s"]);
export const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
export const slotCount = (ranges) => sum(ranges ?? [], (range) => range.last - range.first + 1);

// clock gives the time of day, or the date of another day.
export function clock(unixMs) {
  const at = new Date(unixMs);
  return at.toDateString() === new Date().toDateString()
    ? at.toLocaleTimeString("en-GB")
    : at.toLocaleDateString("en-GB", { day: "numeric", month: "short" });
}
