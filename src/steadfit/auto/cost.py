def check_memory(job):
    pass


def estimated_seconds(job):
    return 0
