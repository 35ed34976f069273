"""Plans, schedules, resumes and cleans up a run of many trials. Start reading at `execute`."""
