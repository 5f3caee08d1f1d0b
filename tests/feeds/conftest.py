import pytest
import yaml

from trajlib.cli import main


@pytest.fixture
def init(tmp_path, capsys):
    def init(content, *options, name="a.csv", status=0):
        file = tmp_path / name
        file.parent.mkdir(exist_ok=True, parents=True)
        file.write_text(content if isinstance(content, str) else content.to_csv(index=False))
        assert main(["init", str(file), *options]) == status
        init.printed = capsys.readouterr()
        return yaml.safe_load(init.printed.out)

    return init
