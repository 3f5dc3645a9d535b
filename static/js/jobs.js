// The jobs page follows the queue while it is in sight.

import { followLive } from "./server.js";

// Swapping a table would take the focus from someone who is tabbing through it.
followLive(() => document.activeElement.matches("[data-live] :focus-visible"));
