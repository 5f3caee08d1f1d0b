"""Airflow 3 DAGs. A task fails with its job, and the night's XCom is the job's line of JSON."""

import datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

IN_THE_CHECKOUT = {
    "cwd": "/opt/trajlib",
    "env": {"PATH": "/opt/trajlib/.venv/bin:/usr/bin:/bin"},
    "append_env": True,
    "retries": 2,
    "retry_delay": datetime.timedelta(minutes=30),
}

# trajlib finds the missed dates itself, so Airflow's own catch-up stays off.
with DAG("trajlib", schedule="0 6 * * *", catchup=False, max_active_runs=1):
    BashOperator(
        task_id="recover",
        bash_command="spark-submit jobs/recover_city.py --config conf/city.yaml --catch-up",
        **IN_THE_CHECKOUT,
    )

# A version that wins serves from the next night on. A retry resumes from the last checkpoint.
with DAG("trajlib_training", schedule="0 9 * * 0", catchup=False, max_active_runs=1):
    BashOperator(
        task_id="train",
        bash_command="spark-submit jobs/train_model.py --config conf/city.yaml --minutes 30",
        **IN_THE_CHECKOUT,
    )
