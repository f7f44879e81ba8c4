import { createContext } from "preact";
import { useEffect, useState } from "preact/hooks";

export type Scheme = "light" | "dark";

/** The color scheme for canvases, which do not follow the style sheet automatically. */
export const Theme = createContext<Scheme>("light");

const darkModeQuery = matchMedia("(prefers-color-scheme: dark)");
const getSystemScheme = (): Scheme => (darkModeQuery.matches ? "dark" : "light");

function applyScheme(): Scheme {
  const storedScheme = localStorage.getItem("theme");
  const scheme = storedScheme === "light" || storedScheme === "dark" ? storedScheme : getSystemScheme();
  document.documentElement.style.colorScheme = scheme;
  return scheme;
}

/** Returns the system's color scheme, unless the user has overridden it. */
export function useScheme(): [Scheme, toggle: () => void] {
  const [scheme, setScheme] = useState(applyScheme);
  useEffect(() => {
    darkModeQuery.onchange = () => setScheme(applyScheme());
  }, []);
  const toggleScheme = (): void => {
    if (scheme === getSystemScheme()) localStorage.setItem("theme", scheme === "dark" ? "light" : "dark");
    else localStorage.removeItem("theme");
    setScheme(applyScheme());
  };
  return [scheme, toggleScheme];
}
