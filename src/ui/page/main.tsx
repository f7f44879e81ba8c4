import { render } from "preact";
import { App } from "./app.tsx";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/components.css";
import "./styles/states.css";
import "./styles/graph.css";
import "./styles/calendar.css";
import "./styles/table.css";
import "./styles/runs.css";
import "./styles/console.css";
import "./styles/compare.css";

render(<App />, document.body);
