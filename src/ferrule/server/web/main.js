// Starts the UI, and shows the page that the address names.

import { chatPage } from "./chat/page.js";
import { get, hasToken, takeTokenFromAddress } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { awayBanner, poll } from "./lib/live.js";
import { here, href, projectName } from "./lib/routes.js";
import { load } from "./lib/widgets.js";
import { agentsPage } from "./pages/agents.js";
import { capabilitiesPage } from "./pages/capabilities.js";
import { importPage } from "./pages/import.js";
import { installPage } from "./pages/install.js";
import { keysPage } from "./pages/keys.js";
import { missingPage, projectsPage } from "./pages/projects.js";
import { schedulesPage } from "./pages/schedules.js";
import { signInPage } from "./pages/signin.js";
import { usagePage } from "./pages/usage.js";
import { cutOffNotice } from "./pages/work.js";
import { Shell } from "./shell.js";

const PAGES = {
  chat: { title: "Chat", picture: "chat", show: chatPage },
  capabilities: { title: "Skills & tools", picture: "grid", show: capabilitiesPage },
  install: { title: "Install capability", picture: "download", show: installPage },
  import: { title: "Import", picture: "import", show: importPage },
  agents: { title: "Other agents", picture: "fork", show: agentsPage },
  keys: { title: "Keys", picture: "key", show: keysPage },
  schedules: { title: "Schedules", picture: "clock", show: schedulesPage },
  usage: { title: "Usage", picture: "chart", show: usagePage },
};
const LAST_PROJECT = "ferrule.project";

const shell = new Shell(PAGES);
const stage = h(".stage");
let visit = new AbortController();

async function show() {
  visit.abort();
  visit = new AbortController();
  if (!hasToken()) return fill(stage, h("main.alone", signInPage(show)));
  if (!shell.element.isConnected) fill(stage, shell.element);
  const { signal } = visit;
  await load(shell.main, () => currentPage(signal));
  if (!signal.aborted) (shell.main.querySelector("[autofocus]") ?? shell.main).focus();
}

async function currentPage(signal) {
  const projects = await get("/projects", signal);
  const last = lastOf(projects);
  if (!here().project && last) history.replaceState(null, "", href(last.id, "chat"));
  const project = projects.find((it) => it.id === here().project);
  const page = project && (Object.hasOwn(PAGES, here().page) ? here().page : "chat");
  shell.show(projects, project ?? last, page, signal);
  document.title = project
    ? `${PAGES[page].title} · ${projectName(project, projects)} · Ferrule`
    : "Projects · Ferrule";
  if (!project) return projectsPage(projects, (all) => shell.update(all, lastOf(all)), signal);
  // The project may be removed, or its folder may go or come back, while its page is open.
  const isAsShown = (it) => it.id === project.id && it.missing === project.missing;
  poll("/projects", (all) => (all.some(isAsShown) ? shell.update(all, project) : show()), signal);
  if (project.missing) return missingPage(project);
  localStorage.setItem(LAST_PROJECT, project.id);
  return PAGES[page].show({ project, projects, signal, shell });
}

const lastOf = (projects) =>
  projects.find((it) => it.id === localStorage.getItem(LAST_PROJECT) && !it.missing);

fill(document.body, awayBanner(cutOffNotice()), stage);
await takeTokenFromAddress();
addEventListener("hashchange", show);
addEventListener("signedout", show);
show();
