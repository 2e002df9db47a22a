// Progressive enhancement only. Every form and link works without this file.
"use strict";

const on = (name, listener) => document.addEventListener(name, listener);
const isLive = (event) => event.detail.elt.matches("[data-live]");
const timeline = document.getElementById("timeline");
const tailTop = () => timeline.lastElementChild.getBoundingClientRect().top;
let isFollowing = false;
let usesKeys = false;

function showLocalClocks() {
  for (const time of document.querySelectorAll("time:is(.clock, .stamp):not([data-local])")) {
    const dateStyle = time.matches(".stamp") ? "medium" : undefined;
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle, timeStyle: "medium", hourCycle: "h23" });
    time.dataset.local = "";
  }
}

function follow() {
  const hidden = tailTop() + 200 - innerHeight;
  if (hidden > 0) scrollBy(0, hidden);
}

on("htmx:configRequest", (event) => {
  // One request that hangs must not end the updates. A diff may need a fetch first, so it gets longer.
  event.detail.timeout = isLive(event) ? 15000 : 120000;
});
on("htmx:beforeRequest", (event) => {
  if (isLive(event) && document.hidden) event.preventDefault();
});
on("htmx:afterRequest", (event) => {
  const { elt, xhr: { status } } = event.detail;
  const mayPass = status === 0 || status >= 500;
  document.getElementById("offline").hidden = !mayPass;
  if (isLive(event)) {
    if (status === 404) location.reload(); // The viewer may no longer see it.
  } else if (elt.matches("form")) {
    const failure = elt.querySelector("[data-failure]");
    failure.hidden = !mayPass && status < 400;
    failure.role = failure.hidden ? null : "alert";
  } else if (mayPass) {
    setTimeout(() => htmx.trigger(elt, "retry"), 3000);
  } else if (status >= 400) {
    event.detail.target.textContent = "This can no longer be shown.";
  }
});
on("htmx:beforeSwap", (event) => {
  isFollowing = timeline !== null && isLive(event) && tailTop() < innerHeight;
});
on("htmx:afterSettle", () => {
  showLocalClocks();
  if (isFollowing) follow();
  isFollowing = false;
});

on("change", (event) => {
  // Each arrow key changes a closed list, so with keys the form waits for its button.
  if (event.target.matches("[data-at-once] select") && !usesKeys) event.target.form.requestSubmit();
});
on("submit", (event) => {
  const question = event.target.dataset.ask;
  if (question && !confirm(question)) event.preventDefault();
});
on("pointerdown", () => {
  usesKeys = false;
});
on("keydown", (event) => {
  usesKeys = true;
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
});
on("click", async ({ target }) => {
  const input = target.closest(".joined")?.querySelector("input");
  if (target.matches("[data-random]")) {
    input.value = Array.from(crypto.getRandomValues(new Uint8Array(24)), (n) => n.toString(16).padStart(2, "0")).join("");
  } else if (target.matches("[data-copy]")) {
    input.select();
    if (!navigator.clipboard) return; // It needs HTTPS. The text is selected, at least.
    await navigator.clipboard.writeText(input.value);
    target.textContent = "Copied";
  }
});

showLocalClocks();
if (timeline) follow();
