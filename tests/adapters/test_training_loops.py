"""`without_repeats` with accelerate's own loaders. Each rank is played in turn."""

import itertools

import pytest

from panopticeval.adapters import without_repeats

torch = pytest.importorskip("torch")
accelerate = pytest.importorskip("accelerate")
DataLoader = torch.utils.data.DataLoader


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __iter__(self):
        return iter(range(self.count))


def kept(loader, ranks, **settings):
    images = []
    for rank in range(ranks):
        config = accelerate.utils.DataLoaderConfiguration(dispatch_batches=False, **settings)
        accelerator = accelerate.Accelerator(cpu=True, dataloader_config=config)
        accelerator.state.num_processes, accelerator.state.process_index = ranks, rank
        try:
            for batch in accelerator.prepare(loader):
                images += without_repeats(accelerator, batch)
        finally:
            accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    return sorted(images)


@pytest.mark.parametrize("dataset", [range, Stream])
@pytest.mark.parametrize("even_batches", [True, False])
@pytest.mark.parametrize("split_batches", [True, False])
def test_each_image_is_kept_once(dataset, even_batches, split_batches):
    for count, ranks in itertools.product([1, 6, 9, 12, 19], [1, 2, 3]):
        loader = DataLoader(dataset(count), batch_size=6, collate_fn=list)
        found = kept(loader, ranks, even_batches=even_batches, split_batches=split_batches)
        assert found == list(range(count)), (count, ranks)


def test_one_process_keeps_a_last_batch_of_any_size():
    class ShortBatchFirst(torch.utils.data.BatchSampler):
        def __iter__(self):
            return reversed(list(super().__iter__()))

    loader = DataLoader(
        range(5), batch_sampler=ShortBatchFirst(range(5), 4, False), collate_fn=list
    )
    assert kept(loader, 1) == list(range(5))
