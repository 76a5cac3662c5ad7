"""The QGIS styles (QML) that a result carries in its `layer_styles` table."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from geocap.output.colours import Colour, noun_colour

_FILL_ALPHA = 150
# A caption shows once its tile is this wide on the screen, whatever the tile's size on the ground.
_LABELLED_TILE_MM = 25
_COARSEST_LABELLED_SCALE = 10_000


def masks_style(nouns_present: Sequence[str]) -> str:
    """A colour and a legend entry for each noun, and the caption as a map tip."""
    root = _document()
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr="noun")
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for index, noun in enumerate(nouns_present):
        name, colour = str(index), noun_colour(noun)
        SubElement(categories, "category", value=noun, label=noun, symbol=name, render="true")
        symbols.append(_symbol(name, _rgba(colour, _FILL_ALPHA), _rgba(colour, 255)))
    SubElement(root, "previewExpression").text = '"noun"'
    SubElement(root, "mapTip").text = _tip(
        f'<b>{_as_html("noun")}</b>, [% format_number("area_m2", 0) %] m&sup2;, '
        f'score [% format_number("score", 2) %]<br>{_as_html("caption")}'
    )
    return _qml(root)


def tiles_style() -> str:
    """Faint outlines, red where a tile failed, with the captions as labels when zoomed in."""
    root = _document()
    renderer = SubElement(root, "renderer-v2", type="RuleRenderer")
    rules, symbols = SubElement(renderer, "rules", key="all"), SubElement(renderer, "symbols")
    failed = "coalesce(\"error\", '') <> ''"
    SubElement(rules, "rule", key="captioned", label="captioned", filter="ELSE", symbol="0")
    SubElement(rules, "rule", key="failed", label="failed", filter=failed, symbol="1")
    symbols.append(_symbol("0", "0,0,0,0", "255,255,255,110"))
    symbols.append(_symbol("1", "255,0,0,255", "255,0,0,255", pattern="diagonal_x"))
    root.append(_caption_labels())
    SubElement(root, "previewExpression").text = '"caption"'
    SubElement(root, "mapTip").text = _tip(_as_html("caption") + _as_html("error"))
    return _qml(root)


def _document() -> Element:
    return Element("qgis", version="3.22.0", styleCategories="Symbology|Labeling|MapTips")


def _qml(root: Element) -> str:
    root.set("labelsEnabled", str(int(root.find("labeling") is not None)))
    doctype = "<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>\n"
    return doctype + tostring(root, encoding="unicode")


def _rgba(colour: Colour, alpha: int) -> str:
    return ",".join(map(str, (*colour, alpha)))


def _symbol(name: str, fill: str, outline: str, pattern: str = "solid") -> Element:
    symbol = Element("symbol", name=name, type="fill", alpha="1")
    layer = SubElement(symbol, "layer", {"class": "SimpleFill", "enabled": "1"})
    options = SubElement(layer, "Option", type="Map")
    for key, value in {
        "color": fill,
        "style": pattern,
        "outline_color": outline,
        "outline_width": "0.2",
        "outline_width_unit": "MM",
    }.items():
        SubElement(options, "Option", name=key, value=value, type="QString")
    return symbol


def _caption_labels() -> Element:
    labeling = Element("labeling", type="simple")
    settings = SubElement(labeling, "settings")
    font = {"fontSize": "9", "fontWeight": "50", "namedStyle": "Regular", "textColor": "0,0,0,255"}
    text = SubElement(settings, "text-style", font, fieldName="caption")
    SubElement(text, "text-buffer", bufferDraw="1", bufferSize="0.8", bufferColor="255,255,255,255")
    wrapping = {"autoWrapLength": "16", "useMaxLineLengthForAutoWrap": "1"}
    SubElement(settings, "text-format", wrapping, multilineAlign="1")
    SubElement(settings, "placement", placement="1", centroidInside="1", centroidWhole="1")
    scales = {"scaleVisibility": "1", "scaleMin": "0", "scaleMax": str(_COARSEST_LABELLED_SCALE)}
    SubElement(settings, "rendering", scales, drawLabels="1", minFeatureSize=str(_LABELLED_TILE_MM))
    return labeling


def _tip(html: str) -> str:
    return f'<div style="width: 280px; font-family: sans-serif">{html}</div>'


def _as_html(field: str) -> str:
    """A map tip is a web page, so a field's text is escaped on its way in."""
    return f"[% replace(coalesce(\"{field}\", ''), array('&', '<'), array('&amp;', '&lt;')) %]"
