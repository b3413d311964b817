import msgspec


class DeploymentSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass
