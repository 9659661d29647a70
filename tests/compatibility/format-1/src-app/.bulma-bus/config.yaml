qa_lease_minutes: 45
