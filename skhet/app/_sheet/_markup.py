"""Changing some elements of an XML text, and leaving every other character as it is.

ElementTree would rename namespaces and drop unused ones, which Excel takes for damage.
The patterns here suit elements that never hold another of their own name.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from xml.sax.saxutils import escape

_ATTRIBUTE = re.compile(r"""([^\s=]+)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
_COMMENT_OR_CDATA = re.compile(r"<!--.*?-->|<!\[CDATA\[(.*?)\]\]>", re.DOTALL)


@dataclass(slots=True)
class Node:
    """An element. Its attributes and content are XML, with their escapes."""

    prefix: str  # such as "x:", or none
    name: str
    attributes: dict[str, str]
    content: str = ""

    def __str__(self) -> str:
        tag = self.prefix + self.name
        attributes = "".join(f' {k}="{v}"' for k, v in self.attributes.items())
        if not self.content:
            return f"<{tag}{attributes}/>"
        return f"<{tag}{attributes}>{self.content}</{tag}>"


def plain_markup(xml: str) -> str:
    """Return the same document with no comment or CDATA, so that each < opens a tag."""
    return _COMMENT_OR_CDATA.sub(lambda match: escape(match[1] or ""), xml)


def attribute_text(text: str) -> str:
    return escape(text, {'"': "&quot;"})


def find_nodes(xml: str, name: str) -> Iterator[Node]:
    return map(_node, _pattern(name).finditer(xml))


def change_nodes(xml: str, name: str, change: Callable[[Node], None]) -> str:
    """Call `change` on each element of this name, and write back those it changes."""

    def changed(match: re.Match[str]) -> str:
        node = _node(match)
        change(node)
        return match[0] if node == _node(match) else str(node)

    return _pattern(name).sub(changed, xml)


def remove_nodes(xml: str, name: str, is_unwanted: Callable[[Node], bool]) -> str:
    def kept(match: re.Match[str]) -> str:
        return "" if is_unwanted(_node(match)) else match[0]

    return _pattern(name).sub(kept, xml)


@cache
def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(
        rf"<(?P<prefix>(?:[\w.-]+:)?)(?P<name>{name})(?=[\s/>])"
        r"""(?P<attributes>(?:[^"'/>]++|"[^"]*+"|'[^']*+')*+)"""
        r"(?:/>|>(?P<content>.*?)</(?P=prefix)(?P=name)\s*>)",
        re.DOTALL,
    )


def _node(match: re.Match[str]) -> Node:
    attributes = {
        key: in_double_quotes or in_single_quotes.replace('"', "&quot;")
        for key, in_double_quotes, in_single_quotes in _ATTRIBUTE.findall(
            match["attributes"]
        )
    }
    return Node(match["prefix"], match["name"], attributes, match["content"] or "")
