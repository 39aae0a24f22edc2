"""All that differs between Nova's releases, and between its drivers."""

from collections.abc import Collection, Iterable

from scheduler.model.journal import Document

OWNER_TRAIT = "OWNER_NOVA"  # nova-compute puts this on its providers from service version 73.
TPM = "COMPUTE_SECURITY_TPM_"
# Each entry is the traits that hosts began to report in one release, and those of them that every
# older host could be taken to have. Models of TPM came in 2024.2, and their secrets in 2026.1.
_TPM_MODELS = {f"{TPM}TIS", f"{TPM}CRB"}
_TPM_SECRET = f"{TPM}SECRET_SECURITY_"
_LATER_TRAITS = [
    (_TPM_MODELS, _TPM_MODELS),
    ({_TPM_SECRET + kind for kind in ("USER", "HOST", "DEPLOYMENT")}, {_TPM_SECRET + "USER"}),
]

# Nova's API does not say which guests a hypervisor runs, but its architecture and type imply it.
_ALSO_RUNS = {"x86_64": ["i686"], "ppc64": ["ppc"]}
_IMAGE_TYPES = {"qemu": ["qemu", "kvm"], "vmware vcenter server": ["vmware"]}
# These drivers report no architecture, and have only one.
_ARCHITECTURES = {"vmware vcenter server": "x86_64", "zvm": "s390x"}


def unreported_traits(reported: Collection[str]) -> set[str]:
    """Traits that a request must not imply, because the cloud's hosts are too old to report them.

    Once one host reports any of a release's traits, all must, as with that release's scheduler.
    """
    return {
        trait
        for introduced, assumed in _LATER_TRAITS
        if introduced.isdisjoint(reported)
        for trait in assumed
    }


def guest_architectures(hypervisor: Document, traits: Iterable[str]) -> list[str]:
    from_traits = (t.removeprefix("HW_ARCH_").lower() for t in traits if t.startswith("HW_ARCH_"))
    own = (
        (hypervisor.get("cpu_info") or {}).get("arch")
        or _ARCHITECTURES.get(hypervisor["hypervisor_type"].lower())
        or next(from_traits, None)
    )
    return [own, *_ALSO_RUNS.get(own, [])] if own else []


def image_types(hypervisor: Document, traits: Iterable[str]) -> list[str]:
    """The values of ``img_hv_type`` that a hypervisor runs."""
    family = hypervisor["hypervisor_type"].lower()
    # The type is unknown only while a cell is away. Only libvirt reports its disk buses.
    if not family and any(trait.startswith("COMPUTE_STORAGE_BUS_") for trait in traits):
        family = "qemu"
    return _IMAGE_TYPES.get(family, [family])
