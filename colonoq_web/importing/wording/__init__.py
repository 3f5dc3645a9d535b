"""Reading a unit's own words: diagnoses, places, indications and the extent of an examination.

A reading stands only if nothing that is left unexplained could change it. The rest waits.

*.toml                 the shipped phrases of each topic, which `topics` loads
phrases                text to words, and words to the phrases that they spell
diagnoses              what a jar holds, with negation and doubts
places                 where it is from
indications, contexts  why the examination was done
extents                how far it went
rules                  all of them, with the phrases that a source adds
"""

from colonoq_web.importing.wording.indications import Indicated
from colonoq_web.importing.wording.rules import Jar, Rules
from colonoq_web.importing.wording.topics import NOTHING, TOPICS, Topic

__all__ = ["NOTHING", "TOPICS", "Indicated", "Jar", "Rules", "Topic"]
