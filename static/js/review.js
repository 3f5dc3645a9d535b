// Ties the player, the timeline and the marking controls together.

import { clock } from "./clock.js";
import { control, playerCommands, showPosition } from "./player-controls.js";
import { Player } from "./player.js";
import { PolypSuggestions } from "./polyp-suggestions.js";
import { callApi, jsonIn, refreshLive } from "./server.js";
import { Timeline } from "./timeline.js";

const byId = (id) => document.getElementById(id);
const mayMark = Boolean(byId("marking"));
let data = jsonIn("player-data");
let begun = null; // a polyp or treatment mark that has a start and no end yet
let span = null; // what was dragged on the timeline

const timeline = new Timeline(byId("timeline"), {
  onSeek: (time) => {
    choose(null);
    player.seek(time);
    suggestions.selectAt(time);
  },
  onSpan: (chosen) => {
    choose(mayMark ? chosen : null);
    player.seek(chosen[0]);
  },
});
const video = byId("review").querySelector("video");
const player = video ? new Player(video, showTime) : { load() {}, seek() {}, time: 0 };
const suggestions = new PolypSuggestions((time) => player.seek(time));

function showTime() {
  timeline.showTime(player.time);
  if (!video) return;
  showPosition(player, data.duration_s);
  if (begun) timeline.showSpan([begun.start, Math.max(player.time, begun.start)]);
}

function show() {
  timeline.draw(data);
  suggestions.load(data.polyp_suggestions);
  player.load(data.parts, data.duration_s);
  showTime();
}

function say(text, failed = false) {
  if (!mayMark) return;
  byId("marking-message").textContent = text;
  byId("marking-message").classList.toggle("status-failed", failed);
}

function choose(chosen) {
  span = chosen;
  timeline.showSpan(span);
  if (!mayMark) return;
  byId("span-actions").hidden = !span;
  if (span) byId("span-text").textContent = `Mark ${clock(span[0])} to ${clock(span[1])} as`;
}

// One change at a time, so that quick keys each see the result of the one before.
let queue = Promise.resolve();
function change(done, request) {
  const run = async () => {
    const answer = await request();
    await refreshLive();
    say(typeof done === "function" ? done(answer) : done);
  };
  queue = queue.then(run).catch((error) => say(error.message, true));
}

function post(kind, start, end) {
  const rounded = (seconds) => Math.round(seconds * 100) / 100;
  return callApi("POST", data.marks_url, { kind, start_s: rounded(start), end_s: rounded(end) });
}

function beginOrEnd(kind) {
  if (begun?.kind !== kind) {
    begun = { kind, start: player.time };
    say(`A ${kind} starts at ${clock(begun.start)}. Go to its end and mark it again. Escape cancels.`);
    return;
  }
  const [start, end] = [begun.start, player.time].sort((a, b) => a - b);
  cancel();
  change(`The ${kind} has been marked.`, () => post(kind, start, Math.max(end, start + 1)));
}

function cancel() {
  begun = null;
  choose(null);
  say("");
}

function startWithdrawal() {
  const time = player.time;
  change(`The withdrawal now starts at ${clock(time)}.`, () => {
    const { source, end_s: end } = data.withdrawal;
    return post("withdrawal", time, source === "mark" && end > time ? end : data.exit_s);
  });
}

function confirmShown() {
  if (!byId("suggestions").querySelector("[data-command=c]")) return;
  startWithdrawal();
  queue = queue.then(() => data.withdrawal.source === "mark" && byId("next-in-queue")?.click());
}

function showSuggestion(index) {
  if (index < data.suggested_s.length) player.seek(data.suggested_s[index]);
}

function endWithdrawal() {
  const time = player.time;
  change(`The withdrawal now ends at ${clock(time)}.`, () => {
    // Otherwise the insertion would pass for a confirmed withdrawal.
    if (data.withdrawal.source === "whole_recording") throw new Error("Mark the withdrawal's start first.");
    return post("withdrawal", data.withdrawal.start_s, time);
  });
}

// The next suggestion is shown at once, so that a reviewer never waits for the server.
function decide(done, request) {
  const taken = suggestions.take();
  if (!taken) return say("No suggestion is left.");
  change(`The suggestion at ${clock(taken.peak_s)} has been ${done}.`, () =>
    request(taken).catch((error) => {
      suggestions.putBack(taken);
      throw error;
    }),
  );
}

function acceptUntilHere() {
  const [time, current] = [player.time, suggestions.current];
  if (current && time <= current.peak_s + 0.5) return say("Go on to where its removal ends first.", true);
  decide("marked as a polyp", (taken) => post("polyp", taken.start_s, time));
}

function askForFrame() {
  const time = player.time;
  change((frame) => `The frame at ${clock(frame.t_s)} will show under “Mucosa seen”.`, () => callApi("POST", data.frames_url, { t_s: time }));
}

const COMMANDS = {
  ...playerCommands(player),
  ...(mayMark && {
    w: startWithdrawal,
    e: endWithdrawal,
    p: () => beginOrEnd("polyp"),
    t: () => beginOrEnd("treatment"),
    c: confirmShown,
    n: () => byId("next-in-queue")?.click(),
    ...Object.fromEntries([0, 1, 2, 3].map((index) => [index + 1, () => showSuggestion(index)])),
    s: (back) => suggestions.step(back ? -1 : 1),
    a: () => decide("marked as a polyp", (taken) => post("polyp", taken.start_s, taken.end_s)),
    r: acceptUntilHere,
    x: () => decide("dismissed", (taken) => callApi("POST", data.dismissals_url, { t_s: taken.peak_s })),
    restore: () => change("The dismissed suggestions are back.", () => callApi("DELETE", data.dismissals_url).then(() => suggestions.forget())),
    f: askForFrame,
    escape: cancel,
  }),
};

if (video) control(player, COMMANDS);

document.addEventListener("click", (event) => {
  const { command, seek, markSpan, deleteMark, suggestion } = event.target.closest("button")?.dataset ?? {};
  // A card goes once it is decided, so a double click's second half would land on the next.
  if (suggestion && event.detail > 1) return;
  if (suggestion) suggestions.show(suggestion);
  if (command) COMMANDS[command]();
  if (deleteMark) change("The mark has been removed.", () => callApi("DELETE", deleteMark));
  if (seek) {
    player.seek(Number(seek));
    byId("review").scrollIntoView({ block: "nearest" });
  }
  if (markSpan) {
    const [start, end] = span;
    cancel();
    change(`The ${markSpan} has been marked.`, () => post(markSpan, start, end));
  }
});

document.addEventListener("refreshed", () => {
  data = jsonIn("player-data") ?? data;
  show();
});
show();
// A link to a moment gives its second, on the clock of all the parts.
const linked = Number.parseFloat(new URLSearchParams(location.search).get("t"));
if (Number.isFinite(linked)) player.seek(linked);
else showSuggestion(0);
