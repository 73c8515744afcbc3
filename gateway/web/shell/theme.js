/** Light or dark: the system's choice, unless the user chose the other. */

const KEY = "sessiongate.theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const system = () => (prefersDark.matches ? "dark" : "light");

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? system();
}

export function switchTheme() {
  const next = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  if (next === system()) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, next);
  applyTheme();
}

prefersDark.addEventListener("change", applyTheme);
addEventListener("storage", applyTheme);
