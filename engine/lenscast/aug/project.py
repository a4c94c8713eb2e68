"""The chain that a project trains with."""

from lenscast.aug.chain import Chain
from lenscast.aug.defaults import default_chain
from lenscast.config import Config
from lenscast.project import Project


def project_chain(project: Project, config: Config) -> Chain:
    return Chain(default_chain(project.task) if config.aug.chain is None else config.aug.chain, config)
