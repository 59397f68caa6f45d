"""XML, parsed without entities."""

from __future__ import annotations

from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter, fatal
from panopticeval.io.files import collector_paused


def parse_xml(data: bytes, report: Reporter) -> Element:
    """The root element; or report why not and raise Refused."""

    def refuse_doctype(*declaration: object) -> NoReturn:
        # Only a DOCTYPE can define an entity, which could name a file or grow without end.
        message = "has a DOCTYPE, which is not read because it can define entities."
        raise fatal(report, rules.UNREADABLE_FILE, message, "Remove the DOCTYPE.")

    # ElementTree's own parser would go on to the end after a handler raised.
    parser, builder = expat.ParserCreate(), TreeBuilder()
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        with collector_paused():
            parser.Parse(data, True)
    except PanopticEvalError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two: its encoding
        raise fatal(report, rules.UNREADABLE_FILE, f"is not valid XML: {error}.") from None
    return builder.close()
