"""Reports as web pages. Whatever is put into one is escaped, so users' text is never markup."""

from facelab.core.resources import resource


def web_page(template: str, **values: object) -> str:
    """The HTML of one of the templates in `resources/reports`, filled with these values."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    loader = FileSystemLoader(resource("reports"))
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template(template).render(values)
