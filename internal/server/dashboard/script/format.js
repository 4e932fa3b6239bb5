// Formats figures as the terminal does. A browser test compares these with internal/base/termfmt.

/**
 * Drops the last `extra` digits of an exact decimal if they are a tie that Go would round down.
 * JavaScript rounds every tie up.
 * @param {string} digits
 * @param {number} extra
 */
function tieToEven(digits, extra) {
  const kept = digits.slice(0, -extra).replace(/\.$/, "");
  return /^50*$/.test(digits.slice(-extra)) && /[02468]$/.test(kept) ? kept : null;
}

/** @param {number} v @param {number} decimals */
function toFixedEven(v, decimals) {
  return tieToEven(v.toFixed(decimals + 30), 30) ?? v.toFixed(decimals);
}

/** @param {number} v */
function threeDigits(v) {
  const [digits, exponent] = v.toExponential(32).split("e");
  const even = tieToEven(digits, 30);
  return Number(even ? `${even}e${exponent}` : v.toExponential(2));
}

const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** @param {Figure} n */
function formatCount(n) {
  return n === null ? "-" : grouped.format(n);
}

/** @param {number} n @param {string} one @param {string} many */
function pluralize(n, one, many) {
  return `${formatCount(n)} ${n === 1 ? one : many}`;
}

/** Formats to three significant digits, or as a whole number from 100 up. @param {Figure} v */
function formatNumber(v) {
  return v === null || Math.abs(v) >= 100 ? formatCount(v) : String(threeDigits(v));
}

/** @param {Figure} ms */
function formatMillis(ms) {
  if (ms === null) return "-";
  const [v, unit] = threeDigits(ms) >= 1000 ? [ms / 1000, "s"] : [ms, "ms"];
  return toFixedEven(v, [1, 10, 100].filter((limit) => threeDigits(v) < limit).length) + unit;
}

/** Formats a size in decimal units. @param {Figure} bytes */
function formatBytes(bytes) {
  if (bytes === null) return "-";
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  let size = bytes;
  for (; size >= 999.5 && units.length > 1; size /= 1000) units.shift();
  return formatNumber(size) + units[0];
}

/** Shows 0% and 100% only for exactly 0 and 1. @param {Figure} share */
function formatPercent(share) {
  if (share === null) return "-";
  if (share > 0 && share < 0.0001) return "<0.01%";
  if (share > 0.999 && share < 1) return ">99.9%";
  return `${formatNumber(share < 0.01 ? Math.trunc(share * 1e4 + 0.5) / 100 : share * 100)}%`;
}

/** Formats a duration, with less precision the longer it is. @param {number} seconds */
function formatDuration(seconds) {
  if (seconds > 0 && seconds < 1) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 59.95) return `${Math.round(seconds * 10) / 10}s`;
  let rest = Math.round(seconds);
  let text = "";
  for (const [unit, size] of Object.entries({ d: 86400, h: 3600, m: 60, s: 1 })) {
    if (rest >= size) text += Math.floor(rest / size) + unit;
    rest %= size;
  }
  return text;
}

/** @param {string | number} time */
function formatTime(time) {
  return `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}

/** Escapes control characters, including those that change the writing direction. @param {string} text */
function escapeControls(text) {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, (char) => {
    const code = char.charCodeAt(0);
    if (/[\n\r\t]/.test(char)) return " ";
    return code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16).padStart(4, "0")}`;
  });
}
