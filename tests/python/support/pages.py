"""Awkward names, and a reader for the HTML that they must survive."""

from html.parser import HTMLParser

HOSTILE = ["<script>", "a_$b^{", "a|b", "=1+1", "$\\x$", '"><img src=x>', "{{ 7*7 }}", "_身長"]


class Page(HTMLParser):
    """The tags, attributes and visible text of some HTML."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.pieces = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        if self.lasttag != "style":
            self.pieces.append(data)

    @property
    def text(self):
        return " ".join(" ".join(self.pieces).split())
