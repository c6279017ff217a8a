"""The general settings. They are apart from the other options because the data is read before torch is loaded."""

from dataclasses import dataclass

from steadfit.settings import setting


@dataclass(frozen=True, kw_only=True)
class General:
    """The settings that belong to neither the recipe nor the method."""

    merge_spellings: bool = setting(True, "read Cat, cat and 'cat ' as one class")
    top_folders_are_classes: bool = setting(False, "even where they hold the same subfolders, as splits do")
    width: int | None = setting(None, "of mlp's hidden layers, or of convnet's first stage", low=1)
    dropout: float | None = setting(None, "in mlp", high=0.95)
    image_size: int | None = setting(None, "pixels on the longer side", low=4)
    finetune: bool = setting(False, "train a pretrained encoder too; auto keeps it if it beats its frozen features")
    folds: int = setting(5, "of the trees and networks that auto cross-validates", low=2, high=10)
    equal_classes: bool | None = setting(None, "whether the true classes are equally common, if you know")
