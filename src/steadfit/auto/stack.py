def train_stack(job):
    raise NotImplementedError
