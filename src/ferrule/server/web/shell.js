// The frame around every page: the project, the pages and the recent chats.

import { path } from "./lib/api.js";
import { h, icon } from "./lib/dom.js";
import { watch } from "./lib/live.js";
import { kept, patch } from "./lib/patch.js";
import { href, projectName } from "./lib/routes.js";
import { arrowsAmong, badge } from "./lib/widgets.js";
import { RecentChats } from "./recent.js";

const PHONE = matchMedia("(max-width: 760px)");

const brand = () =>
  h("a.brand", { href: href("projects") }, h("img", { src: "/web/icon.svg", alt: "" }), "Ferrule");

export class Shell {
  main = h("main", { tabindex: -1 });
  #side = h(
    "nav.side",
    { "aria-label": "Main", onclick: (event) => event.target.closest("a") && this.#toggle(false) },
    brand(),
  );
  #where = h("span.where");
  #jobsMark = kept(h("span.mark-of-page"));
  #recent = new RecentChats();
  #menu = h(
    "button.button.quiet",
    { "aria-label": "Menu", "aria-expanded": "false", onclick: () => this.#toggle(!this.#isOpen) },
    icon("menu"),
  );
  element = h(
    ".shell",
    { onkeydown: (event) => this.#isOpen && this.#onDrawerKey(event) },
    h("header.top", this.#menu, brand(), this.#where),
    this.#side,
    h(".scrim", { onclick: () => this.#toggle(false) }),
    this.main,
  );
  #pages;
  #page;
  #signal;

  constructor(pages) {
    this.#pages = pages;
    PHONE.addEventListener("change", () => this.#toggle(false));
  }

  show(projects, project, page, signal) {
    [this.#page, this.#signal] = [page, signal];
    this.update(projects, project);
    this.#toggle(false);
    patch(this.#jobsMark);
    if (!page || project.missing) return;
    const route = path`/projects/${project.id}/schedules/attention`;
    watch(route, (it) => patch(this.#jobsMark, jobsBadge(it)), signal)().catch(() => {});
  }

  /** For a change of the projects while the page stays. */
  update(projects, project) {
    const page = this.#page;
    this.#recent.show(project, this.#signal);
    const link = (target, picture, title, current) =>
      h("a.link", { href: target, "aria-current": current && "page" }, icon(picture), title);
    const pages = Object.entries(project ? this.#pages : {}).map(([name, { picture, title }]) =>
      link(
        href(project.id, name, name === "chat" && this.#recent.lastOpened),
        picture,
        [title, name === "schedules" && this.#jobsMark],
        name === page,
      ),
    );
    const all = link(href("projects"), "folder", "Projects", !page);
    const picker = project && projectPicker(projects, project, page ?? "chat");
    patch(this.#side, brand(), picker, pages, all, kept(this.#recent.element));
    patch(this.#where, project && projectName(project, projects));
  }

  refreshChats() {
    this.#recent.refresh();
  }

  get #isOpen() {
    return this.element.classList.contains("open");
  }

  /** The places that Tab reaches while the drawer is open. */
  get #stops() {
    const all = [this.#menu, ...this.#side.querySelectorAll("a, button, summary")];
    return all.filter((it) => it.checkVisibility());
  }

  #toggle(open) {
    this.#side.querySelector(".picker")?.removeAttribute("open");
    if (open === this.#isOpen) return;
    this.#menu.ariaExpanded = this.main.inert = this.element.classList.toggle("open", open);
    (open ? this.#stops[1] : this.#menu)?.focus();
  }

  #onDrawerKey(event) {
    if (!["Escape", "Tab"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") return this.#toggle(false);
    const stops = this.#stops;
    const next = stops.indexOf(document.activeElement) + (event.shiftKey ? -1 : 1);
    stops.at(next % stops.length).focus();
  }
}

function jobsBadge({ paused, held, faults }) {
  if (faults.length) return badge("Damaged", "bad");
  return paused ? badge(`${paused} paused`, "warn") : held > 0 && badge(`${held} held`, "warn");
}

/** Links, since a closed `select` would go to another project at each press of an arrow. */
function projectPicker(projects, current, page) {
  const link = ({ id, path, missing }) =>
    h(
      "a.link",
      { key: id, href: href(id, page), title: path, "aria-current": id === current.id && "true" },
      projectName({ path }, projects),
      missing && badge("Missing", "bad"),
    );
  function onkeydown(event) {
    const picker = event.currentTarget;
    if (event.key.startsWith("Arrow")) picker.open = true;
    arrowsAmong("summary, a")(event);
    if (event.key !== "Escape" || !picker.open) return;
    picker.open = false;
    picker.firstChild.focus();
    event.stopPropagation();
  }
  const name = projectName(current, projects);
  const label = { "aria-label": `Project: ${name}`, title: current.path };
  const summary = h("summary.link", label, h("span", name), icon("down"));
  return h("details.picker", { onkeydown }, summary, projects.map(link));
}
