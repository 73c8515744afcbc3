"""What tokens cost, by the price list that comes with the genai-prices package. It is slow to import."""

from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from genai_prices import Usage
from genai_prices.data import providers
from genai_prices.data_snapshot import DataSnapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices, calc_unit_price

from projections.usage_rows import Tokens

# A plain name leads to the model's maker. The others know names such as `qwen/qwen3-coder` and `us.anthropic.claude-`.
_PROVIDERS = None, "openrouter", "aws"


class Rates(NamedTuple):
    """The prices of one model, at one time, for one size of request. Requests with equal rates can be priced as one."""

    prices: tuple[tuple[str, Decimal], ...]

    def cost(self, requests: int, tokens: Tokens) -> Decimal:
        """In US dollars."""
        usage = Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
            output_reasoning_tokens=tokens.reasoning,
        )
        price = ModelPrice(**dict(self.prices))
        fee = price.calc_price(Usage())["total_price"]  # A few models charge for each request.
        return price.calc_price(usage)["total_price"] + fee * (requests - 1)


class PriceList:
    """Make one for each call, because it remembers every name that it is asked about."""

    def __init__(self) -> None:
        self._snapshot = DataSnapshot(providers, from_auto_update=False)
        self._model = cache(self._find_model)
        self._rates: dict[tuple[int, int], Rates] = {}

    def rates(self, model: str, when: datetime, tier: int) -> Rates | None:
        """`tier` says how many of `TIERS` the request's input exceeds. None if the model is not in the list."""
        if not (found := self._model(model)):
            return None
        price = found.get_prices(when)
        if (key := (id(price), tier)) not in self._rates:
            size = TIERS[tier - 1] + 1 if tier else 0
            given = ((name, value) for name, value in vars(price).items() if value is not None)
            self._rates[key] = Rates(tuple((name, calc_unit_price(value, 1, size, 1)) for name, value in given))
        return self._rates[key]

    def _find_model(self, name: str) -> ModelInfo | None:
        for provider in _PROVIDERS:
            with suppress(LookupError):
                return self._snapshot.find_provider_model(name, None, provider, None)[1]
        return None


def _prices_of(model: ModelInfo) -> list[ModelPrice]:
    return [model.prices] if isinstance(model.prices, ModelPrice) else [one.prices for one in model.prices]


# Some models charge more for all of a request's tokens if its input exceeds one of these sizes.
TIERS = sorted({
    tier.start
    for provider in providers for model in provider.models for price in _prices_of(model)
    for value in vars(price).values() if isinstance(value, TieredPrices) for tier in value.tiers
})  # fmt: skip
