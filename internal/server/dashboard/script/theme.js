// Light or dark. The page follows the system, unless the user has chosen the other. On paper it is always light.

const themeKey = "simload-theme";

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
}

/** A browser may refuse a page its storage. @param {(storage: Storage) => void} use */
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // The choice then lasts until the page is reloaded.
  }
}

function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  /** @type {string | null} */
  let chosen = null;
  withStorage((storage) => {
    chosen = storage.getItem(themeKey);
  });
  const isDark = () => (chosen ? chosen === "dark" : system.matches);
  /** Charts are painted in the theme's colours, so they must be drawn again. @param {boolean} dark */
  const show = (dark) => {
    setTheme(dark);
    redraw();
  };
  byId("theme").onclick = () => {
    const dark = !isDark();
    const name = dark ? "dark" : "light";
    chosen = dark === system.matches ? null : name;
    withStorage((storage) => (chosen ? storage.setItem(themeKey, chosen) : storage.removeItem(themeKey)));
    show(dark);
  };
  system.onchange = () => show(isDark());
  addEventListener("beforeprint", () => show(false));
  addEventListener("afterprint", () => show(isDark()));
  setTheme(isDark());
}
