"""Build the sysmill dataset every night."""

from datetime import datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG(
    "sysmill",
    schedule="30 2 * * *",
    start_date=datetime(2027, 1, 1),
    catchup=False,
    max_active_runs=1,
) as dag:
    BashOperator(
        task_id="build",
        bash_command="/opt/sysmill/.venv/bin/sysmill build /data/mill.toml --log-format json",
        skip_on_exit_code=75,
        retries=2,
    )
