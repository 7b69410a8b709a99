"""The embedded shapes, and the public datasets."""

from typing import Any

from pydantic import Field

from vpbench.api import DataOptions, DatasetSpec, Download, hookimpl


class DrawnOptions(DataOptions):
    shapes: int = Field(2, ge=1, le=20)
    """Shapes in a clip."""
    radius: float = Field(0.15, gt=0, le=0.4)
    """Their mean radius, as a share of the frame's shorter side."""
    speed: float = Field(0.025, ge=0, le=1)
    """How far they move in a frame, as a share of that side."""


class SteeredOptions(DrawnOptions):
    speed: float = Field(0.05, ge=0, le=1)
    """How far they move in a frame, as a share of that side."""
    turning: float = Field(0.15, ge=0, le=1)
    """The chance that a step brings a new action. The first step after the context always does."""
    effect: bool = True
    """If false, the actions are drawn independently of the motion, and carry no information."""


class ShapesOptions(DrawnOptions):
    headings: float = Field(360.0, ge=0, le=360)
    """The range of the shapes' directions when the context ends, in degrees, centred on rightwards."""
    turning: float = Field(0.0, ge=0, le=1)
    """The fraction of clips whose motion changes after the context. At 0.8 the five classes are equally likely."""


class CameraOptions(DrawnOptions):
    shapes: int = Field(1, ge=0, le=20)
    """Shapes that move in front of the scene."""
    pan: float = Field(0.03, ge=0, le=1)
    """How far the camera moves in a frame, on average, as a share of the frame's shorter side."""
    zoom: float = Field(0.02, ge=0, le=1)
    """The most that the scene grows or shrinks in a frame, as a share of its size."""
    roll: float = Field(1.0, ge=0, le=180)
    """The most that the camera turns about its axis in a frame, in degrees."""


class KTHOptions(DataOptions):
    sequences: bool = True
    """Cut clips only from the ranges of 00sequences.txt, where that file is there."""


class UCFOptions(DataOptions):
    fold: int = Field(3, ge=1, le=3)
    """Which of the three official pairs of lists. MCVD uses the third."""


def _scales(*, quick: dict[str, Any], small: dict[str, Any], paper: dict[str, Any], **common: Any) -> dict[str, Any]:
    def keyed(values: dict[str, Any]) -> dict[str, Any]:
        return {f"{'eval' if key in ('clips', 'overlap') else 'data'}.{key}": value for key, value in values.items()}

    return {"quick": keyed(common | quick), "small": keyed(common | small), "paper": keyed(common | paper)}


def _generated(quick: dict[str, Any], **common: Any) -> dict[str, Any]:
    small, paper = {"size": 32, "clips": 512}, {"size": 64, "context": 10, "clips": 10_000}
    return _scales(quick={"size": 32} | quick, small=small, paper=paper, **common)


KTH_HOME = "http://www.csc.kth.se/cvap/actions/"
KTH_ARCHIVES = {
    "walking": "a3e81537271a0ab4576591774baa38c2d97b7e3a",
    "jogging": "21943bdbcef9dad106db0d74661e49eaeaa15a25",
    "running": "da83bb313edfd4455fffdda6263696fa10d43c6f",
    "boxing": "adb36ed9c29c846d44d2ba15f348bd115c951bbd",
    "handwaving": "0792f7cd69f7f895a205c08ac212ddaa7177e370",
    "handclapping": "d3b81261aa822ef63d0d1523f945bfaff27814d2",
}


def _kth(name: str, summary: str, protocol: str, paper: dict[str, Any], revision: int = 1) -> DatasetSpec:
    return DatasetSpec(
        name=name,
        summary=summary,
        details="Takes <action>/personNN_<action>_dK_uncomp.avi, the same files in one folder, or folders of frames. "
        + protocol,
        revision=revision,
        citation="Schuldt, Laptev and Caputo. Recognizing Human Actions: A Local SVM Approach. ICPR 2004",
        terms="Non-commercial use.",
        homepage=KTH_HOME,
        target=f"vpbench_datasets.kth:{name}",
        options=KTHOptions,
        recorded=True,
        downloads=(
            *(Download(f"{KTH_HOME}{action}.zip", f"sha1:{sha1}") for action, sha1 in KTH_ARCHIVES.items()),
            Download(f"{KTH_HOME}00sequences.txt", None),  # copies differ in their white space; the loader parses it
        ),
        scales=_scales(
            quick={"size": 32, "max_videos": 200},
            small={"size": 64, "context": 10},
            paper={"context": 10} | paper,
            colour="grey",
            skip_short=True,
        ),
    )


@hookimpl
def vpbench_datasets() -> list[DatasetSpec]:
    return [
        DatasetSpec(
            name="moving_shapes",
            summary="Bouncing discs and squares; the future follows from the context, and the label means nothing",
            target="vpbench_datasets.shapes:listing",
            options=ShapesOptions,
            embedded=True,
            scales=_generated({}),
        ),
        DatasetSpec(
            name="turning_shapes",
            summary="Shapes that continue, reverse, turn or speed up after the context; only the label says which",
            target="vpbench_datasets.shapes:listing",
            options=ShapesOptions,
            embedded=True,
            # In the quick budget no model learns to turn an arbitrary heading, and the label would seem worth little.
            scales=_generated({"headings": 90}, turning=0.8),
        ),
        DatasetSpec(
            name="steered_shapes",
            summary="Discs and squares that move as the actions say, which the context cannot tell",
            target="vpbench_datasets.steered:listing",
            options=SteeredOptions,
            embedded=True,
            scales=_generated({"context": 2, "horizon": 4}),
        ),
        DatasetSpec(
            name="moving_camera",
            summary="A textured scene in colour, under a camera that pans, zooms and rolls, with a shape in front",
            details="Each clip has a new scene and a steady motion, so the future follows from the context, apart from "
            "what comes into view. Models take their recipes for recorded footage.",
            target="vpbench_datasets.camera:listing",
            options=CameraOptions,
            embedded=True,
            recorded=True,
            scales=_generated({}, augment="none"),
        ),
        DatasetSpec(
            name="moving_mnist",
            summary="Two bouncing digits; 64 x 64, 10 -> 10",
            details="Takes train-images-idx3-ubyte[.gz] and mnist_test_seq.npy. Without the second, the test clips are "
            "generated from t10k-images-idx3-ubyte[.gz], or else from held-out digits of the one file that is there.",
            citation="Srivastava, Mansimov and Salakhutdinov. Unsupervised Learning of Video Representations using "
            "LSTMs. ICML 2015. Digits: LeCun and Cortes",
            terms="MNIST is under CC BY-SA 3.0.",
            homepage="http://www.cs.toronto.edu/~nitish/unsupervised_video/",
            target="vpbench_datasets.moving_mnist:listing",
            downloads=(
                Download(
                    "http://www.cs.toronto.edu/~nitish/unsupervised_video/mnist_test_seq.npy",
                    "sha256:c2a3e8d3939c001ab77bf543f130157424efa486bb4d0974d2cebb773b13f8b3",
                ),
                Download(
                    "https://ossci-datasets.s3.amazonaws.com/mnist/train-images-idx3-ubyte.gz",
                    "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
                ),
            ),
            scales=_scales(
                quick={"size": 32}, small={"context": 10}, paper={"context": 10, "clips": 10_000}, layout="TNHW"
            ),
        ),
        _kth(
            "kth",
            "Six human actions; 64 x 64, 10 -> 30, persons 21-25 for test (as in ARFree)",
            "ARFree draws one test clip from each of 128 folders of frames, and resizes bicubically. Ours are a fixed "
            "shuffle of the clips that share no frame, shrunk by area.",
            {"size": 64, "horizon": 30, "colour": "rgb", "clips": 128},
        ),
        _kth(
            "kth128",
            "Six human actions; 128 x 128, 10 -> 20, persons 17-25 for test (as in PredRNN and OpenSTL)",
            "At paper, test clips are cut by their rule: back from the end of each range, one at every third frame for "
            "jogging and running, and end to end for the rest. They cut across ranges that touch; on their frame "
            "folders, data.sequences=false does too. They train only on clips cut by that rule, and we on all.",
            {"size": 128, "horizon": 20, "clips": "all", "overlap": True},
            revision=2,
        ),
        DatasetSpec(
            name="natops",
            summary="24 aircraft handling gestures; 128 x 128, 10 -> 30 (as in ARFree)",
            details="Takes gestureXX/gXXsYY.avi with segmentation.txt, or the folders gXXsYYpZZ of extracted frames. "
            "Longer repeats are thinned to ARFree's 40 frames. A repeat must hold a whole clip, so at paper those "
            "under 40 frames are left out of training too; ARFree trains on all that have 19.",
            revision=2,
            citation="Song, Demirdjian and Davis. Tracking Body and Hands for Gesture Recognition. FG 2011",
            terms="See the dataset's page.",
            homepage="http://groups.csail.mit.edu/mug/natops/archive/",
            target="vpbench_datasets.natops:listing",
            recorded=True,
            scales=_scales(
                quick={"size": 32, "max_videos": 200},
                small={"size": 64, "context": 10},
                paper={"size": 128, "context": 10, "horizon": 30, "clips": 128},
                fit="pad",
                skip_short=True,
            ),
        ),
        DatasetSpec(
            name="a2d2",
            summary="One drive through Gaimersheim; 320 x 224, every fourth frame, 12 -> 12 (as in the SSS paper)",
            details="Takes the folder cam_front_center of the drive 20180810_150607. The paper gives no split; "
            "ours holds out the end of the drive.",
            citation="Geyer et al. A2D2: Audi Autonomous Driving Dataset. arXiv:2004.06320",
            terms="See the dataset's page.",
            homepage="https://aev-autonomous-driving-dataset.s3.eu-central-1.amazonaws.com/"
            "camera_lidar-20180810150607_camera_frontcenter.tar",
            target="vpbench_datasets.a2d2:listing",
            recorded=True,
            scales=_scales(
                quick={"size": "48x32"},
                small={"size": "96x64", "context": 12, "horizon": 12},
                paper={"size": "320x224", "context": 12, "horizon": 12, "clips": 904, "overlap": True},
                stride=4,
                test_share=0.24,
            ),
        ),
        DatasetSpec(
            name="kitti_caltech",
            summary="Driving: trained on KITTI, tested on Caltech Pedestrian; 160 x 128, 10 -> 1 (as in OpenSTL)",
            details="Takes a folder with Caltech's set06 to set10 (V000.seq and on), and KITTI as raw drives "
            "(DAY_drive_NNNN_sync/image_03/data) or as PredNet's X_train.hkl and X_val.hkl with their sources_*.hkl, "
            "which are read as HDF5 and never unpickled. PredNet's split: 57 drives train, one validates. Every third "
            "frame of Caltech is used, and at paper the test clips lie end to end, back from each video's end. OpenSTL "
            "reads Caltech with red and blue swapped, and trains only on clips that do not overlap; we do neither.",
            citation="Geiger, Lenz, Stiller and Urtasun. Vision meets Robotics: The KITTI Dataset. IJRR 2013. Dollár, "
            "Wojek, Schiele and Perona. Pedestrian Detection: A Benchmark. CVPR 2009. Protocol: Lotter, Kreiman and "
            "Cox. arXiv:1605.08104",
            terms="See the datasets' pages.",
            homepage="http://www.cvlibs.net/datasets/kitti/raw_data.php and https://data.caltech.edu/records/f6rph-90m20",
            target="vpbench_datasets.kitti_caltech:listing",
            recorded=True,
            scales=_scales(
                quick={"size": "40x32", "horizon": 4, "max_videos": 12},
                small={"size": "80x64", "context": 10, "horizon": 5},
                paper={"size": "160x128", "context": 10, "horizon": 1, "clips": "all", "overlap": True},
                fit="crop",
                layout="THWC",
                skip_short=True,
            ),
        ),
        DatasetSpec(
            name="ucf101",
            summary="101 actions from YouTube; 64 x 64, 4 -> 16 (as in MCVD)",
            details="Takes <Action>/v_<Action>_gNN_cNN.avi, or folders of frames of those names, with the official "
            "lists of ucfTrainTestlist. Validation is whole groups of the training list. MCVD draws one test clip from "
            "each of 256 videos, and trains on random crops and flips. Ours are a fixed shuffle of the test clips that "
            "share no frame, and all frames are cropped at the centre.",
            citation="Soomro, Zamir and Shah. UCF101: A Dataset of 101 Human Actions Classes From Videos in The Wild. "
            "arXiv:1212.0402",
            terms="See the dataset's page.",
            homepage="https://www.crcv.ucf.edu/data/UCF101/",
            target="vpbench_datasets.ucf101:listing",
            options=UCFOptions,
            recorded=True,
            scales=_scales(
                quick={"size": 32, "max_videos": 500},
                small={"size": 64},
                paper={"size": 64, "horizon": 16, "clips": 256},
                fit="crop",
                skip_short=True,
            ),
        ),
        DatasetSpec(
            name="bair",
            summary="A robot arm pushing objects; 64 x 64, 2 -> 28",
            details="Takes the folder softmotion30_44k with its TFRecords, which offer the actions and, as joints, the "
            "gripper's position; or extracted frames, {train,test}/.../<clip>/<t>.png.",
            citation="Ebert, Finn, Lee and Levine. Self-Supervised Visual Planning with Temporal Skip Connections. "
            "CoRL 2017",
            terms="See the dataset's page.",
            target="vpbench_datasets.bair:listing",
            recorded=True,
            scales=_scales(
                quick={"size": 32, "max_videos": 1000},
                small={"horizon": 14},
                paper={"horizon": 28},
                context=2,
                clips=256,
            ),
        ),
        DatasetSpec(
            name="taxibj",
            summary="Taxi flows in and out of a grid over Beijing; two float channels, 32 x 32, 4 -> 4",
            details="Takes dataset.npz with X_train, Y_train, X_test and Y_test.",
            citation="Zhang, Zheng and Qi. Deep Spatio-Temporal Residual Networks for Citywide Crowd Flows Prediction. "
            "AAAI 2017",
            terms="See the dataset's page.",
            target="vpbench_datasets.taxibj:listing",
            scales=_scales(
                quick={},
                small={},
                paper={"clips": "all", "overlap": True},
                horizon=4,
                range=(-1, 1),
                layout="NTCHW",
            ),
        ),
    ]
