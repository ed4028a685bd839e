"""Records that outlive the release that wrote them."""

from pydantic import BaseModel, field_validator

from lb_assets import __version__
from lb_assets.errors import InputError


class Stored(BaseModel):
    """A change of meaning raises the default of `format_version`, and adds a validator that migrates older records."""

    format_version: int = 1

    @field_validator("format_version")
    @classmethod
    def _is_not_from_a_later_release(cls, version: int) -> int:
        """Pydantic lets an InputError through, so no reader takes such a record for damaged and replaces it."""
        if version > cls.model_fields["format_version"].default:
            raise InputError(
                f"A later release wrote this {cls.__name__} record, in format {version}. "
                f"Plasmagraph {__version__} cannot read it: upgrade."
            )
        return version
