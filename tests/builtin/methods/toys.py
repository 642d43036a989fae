import pacrobust as pr


def method_of(name, **options):
    return pr.registry.create("method", name, **options)
