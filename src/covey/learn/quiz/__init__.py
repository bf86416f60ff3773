"""Quiz questions: generation, selection and grading."""
