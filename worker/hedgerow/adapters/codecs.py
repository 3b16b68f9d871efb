"""The codec that a configuration asks for."""

from hedgerow.config import Config
from hedgerow.errors import ConfigError
from hedgerow.events.codec import Codec


def codec_for(config: Config) -> Codec:
    if config.registry is None:
        return Codec()
    try:
        from hedgerow.adapters.registry import Registry
        from hedgerow.events.avro import Avro
    except ImportError:
        raise ConfigError("[registry] needs the avro extra: install hedgerow[avro]") from None
    writes_predictions = config.registry.predictions == "avro"
    return Codec(Avro(Registry(config.registry), config.topics.predictions, writes_predictions))
