import msgspec


class Offer(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class ExperimentSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass
