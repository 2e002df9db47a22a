from nitless.core.errors import GitError, describe_error


def test_a_failure_in_parallel_work_keeps_its_own_message():
    assert describe_error(ExceptionGroup("parts", [GitError("Fetch it again.")])) == "Fetch it again."
