// What the reader chose is in the address, after the #, so that a link shows the same view.

const state = {
  read: () => new URLSearchParams(location.hash.slice(1)),
  get: (key) => state.read().get(key),
  all: (key) => state.read().getAll(key),
  set(changes) {
    const params = state.read();
    for (const [key, values] of Object.entries(changes)) {
      params.delete(key);
      for (const value of [values ?? []].flat()) params.append(key, value);
    }
    history.replaceState(null, "", params.size ? `#${params}` : location.pathname + location.search);
  },
};

const toggled = (values, value) =>
  values.includes(value) ? values.filter((each) => each !== value) : [...values, value];

function applyTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = ["dark", "light"].includes(state.get("theme")) ? state.get("theme") : system;
  const other = theme === "dark" ? "light" : "dark";
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = other === "dark" ? "Dark theme" : "Light theme";
  byId("theme").onclick = () => {
    state.set({ theme: other === system ? null : other });
    applyTheme();
  };
}

applyTheme();
addEventListener("hashchange", applyTheme);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", applyTheme);
