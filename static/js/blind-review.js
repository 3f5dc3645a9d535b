// The blind page. Its keys only fill in the form, which is all that is sent.

import { clock } from "./clock.js";
import { control, playerCommands, showPosition } from "./player-controls.js";
import { Player } from "./player.js";
import { jsonIn } from "./server.js";

const data = jsonIn("player-data");
const form = document.getElementById("answer");
const fields = form.elements;
const message = document.getElementById("marking-message");
const video = document.querySelector("video");
const player = new Player(video, () => showPosition(player, data.duration_s));

const secondsOf = (text) => text.split(":").reduce((sum, part) => 60 * sum + Number(part), 0);
const onsets = () => fields.onsets.value.split(/[\s,]+/).filter(Boolean);

// A button for each time in the form, so that a reviewer can look at it again.
function showMoments() {
  const moments = [["Start", fields.start_s.value], ["End", fields.end_s.value], ...onsets().map((time) => ["Polyp", time])];
  const buttons = moments
    .filter(([, time]) => /^\d+(:\d\d)+$/.test(time))
    .map(([what, time]) =>
      Object.assign(document.createElement("button"), {
        type: "button",
        className: "btn btn-sm btn-outline-secondary",
        textContent: `${what} ${time}`,
        onclick: () => player.seek(secondsOf(time)),
      }),
    );
  document.getElementById("moments").replaceChildren(...buttons);
}

function changed(said = "") {
  message.textContent = said;
  showMoments();
}

function markWithdrawal(field, verb) {
  field.value = clock(player.time);
  fields.withdrawal_unclear.checked = false;
  changed(`The withdrawal ${verb} at ${field.value}.`);
}

function togglePolyp() {
  const [now, before] = [clock(player.time), onsets()];
  const known = before.includes(now);
  const after = known ? before.filter((time) => time !== now) : [...before, now];
  fields.onsets.value = after.sort((a, b) => secondsOf(a) - secondsOf(b)).join(", ");
  fields.no_polyp.checked = fields.polyps_unclear.checked = false;
  changed(known ? `The polyp at ${now} has been removed.` : `A polyp is first seen at ${now}. Mark this second again to remove it.`);
}

const commands = {
  ...playerCommands(player),
  w: () => markWithdrawal(fields.start_s, "starts"),
  e: () => markWithdrawal(fields.end_s, "ends"),
  p: togglePolyp,
};
control(player, commands);
document.addEventListener("click", (event) => commands[event.target.closest("button")?.dataset.command]?.());
video.addEventListener("error", () => (message.textContent = "The video cannot be played. Reload the page, or tell an admin."));

form.addEventListener("input", () => changed());
// An answer is final, so Enter in a field shows the time that was typed, and does not send it.
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("input")) return;
  event.preventDefault();
  const typed = event.target.value.match(/\d+(:\d\d)+$/);
  if (typed) player.seek(secondsOf(typed[0]));
});
// A session that has ended must still be able to clear the screen, so a draft is kept and no question asked.
// It is kept after sending too, as the answer may be refused.
const DRAFT = `blind-review-${fields.review.value}`;
const kept = [...fields].filter((field) => field.type === "text" || field.type === "checkbox");
const property = (field) => (field.type === "text" ? "value" : "checked");
addEventListener("pagehide", () => sessionStorage.setItem(DRAFT, JSON.stringify(kept.map((field) => field[property(field)]))));
JSON.parse(sessionStorage.getItem(DRAFT))?.forEach((value, place) => (kept[place][property(kept[place])] = value));
sessionStorage.removeItem(DRAFT);

showMoments();
player.load(data.parts, data.duration_s);
