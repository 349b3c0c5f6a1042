// Lists a machine's changes on request, and filters a large fleet. All else on the page works without it.
"use strict";
const data = JSON.parse(document.getElementById("changes").textContent);
const clock = new Intl.DateTimeFormat("en-GB", {
  timeZone: "UTC", weekday: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit",
});

function length(seconds) {
  if (seconds < 300) return `${seconds} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${Number((seconds / 3600).toFixed(1))} h`;
}

function spellsOf(element) {
  const [first, ...numbers] = data.machines[element.closest(".machine").dataset.number];
  const spells = [];
  for (let index = 0, start = first; index < numbers.length; start += numbers[index], index += 2) {
    const [activity, reason] = data.causes[numbers[index + 1]];
    spells.push({ start, words: [clock.format(start * 1000), activity, length(numbers[index]), reason] });
  }
  return spells;
}

document.addEventListener("toggle", ({ target }) => {
  if (!target.matches(".changes") || target.querySelector("ol")) return;
  const list = target.appendChild(document.createElement("ol"));
  for (const spell of spellsOf(target).reverse()) {
    const item = list.appendChild(document.createElement("li"));
    for (const text of spell.words) item.appendChild(document.createElement("span")).textContent = text;
  }
}, true);

document.addEventListener("pointermove", (event) => {
  const strip = event.target.closest(".strip");
  if (!strip) return;
  const { left, width } = strip.getBoundingClientRect();
  const time = data.start + ((event.clientX - left) / width) * (data.end - data.start);
  const spell = spellsOf(strip).findLast(({ start }) => start <= time);
  const title = strip.querySelector("title") ?? strip.appendChild(document.createElementNS(strip.namespaceURI, "title"));
  title.textContent = spell ? spell.words.join(" \u00b7 ") : "";
});

const search = document.getElementById("search");
if (search) {
  search.hidden = false;
  search.addEventListener("input", () => {
    const wanted = search.value.trim().toLowerCase();
    for (const machine of document.querySelectorAll(".machine")) {
      const texts = [...machine.querySelectorAll("h3, p")].map((part) => part.textContent.toLowerCase());
      machine.hidden = !texts.some((text) => text.includes(wanted));
    }
    for (const group of document.querySelectorAll(".group")) {
      group.hidden = !group.querySelector(".machine:not([hidden])");
      group.open = wanted !== "";
    }
    document.getElementById("no-match").hidden = Boolean(document.querySelector(".group:not([hidden])"));
  });
}
