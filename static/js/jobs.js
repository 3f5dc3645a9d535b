// The jobs page is kept fresh while it is in sight.

import { keepFresh } from "./server.js";

// Swapping a table would take the focus from someone who is tabbing through it.
keepFresh(() => document.activeElement.matches("[data-live] :focus-visible"));
