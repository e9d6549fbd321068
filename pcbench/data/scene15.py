"""15-Scene (Oliva and Torralba, 2001; Fei-Fei and Perona, 2005; Lazebnik et al., 2006)."""

from pcbench.data.folder import Folder
from pcbench.data.source import Catalogue, DataSource, Root
from pcbench.errors import InputError


class Scene15(DataSource):
    name: str = "scene15"
    root: Root

    def catalogue(self) -> Catalogue:
        root = self.root / "data" if (self.root / "data" / "train").is_dir() else self.root
        catalogue = Folder(root=root, classes=self.classes, seed=self.seed).catalogue()
        if not catalogue.problem.images:
            raise InputError(
                f"data.root: {root} holds no images. "
                "Point it at the folder with {train,test}/CLASS/*.jpg."
            )
        return catalogue
