"""These are the open questions about how Azure behaves. Each possible answer is called a reading.

The sandbox acts out a question's first reading, which is usually the hardest for batchyard, unless a fault script
chooses another. The manual has a table of the questions, and the live tests try to settle them on Azure.
"""

from batchyard.sandbox.readings import data_plane, nodes, resource_manager, scaling, sizes
from batchyard.sandbox.readings.question import Question

SECTIONS = {
    "Scaling": scaling.QUESTIONS,
    "Nodes": nodes.QUESTIONS,
    "Resizes, schedules and users": data_plane.QUESTIONS,
    "Resource Manager": resource_manager.QUESTIONS,
    "Other sizes, and repairs": sizes.QUESTIONS,
}
"""The questions, under the headings that they have in the manual's table."""

QUESTIONS = {question.name: question for questions in SECTIONS.values() for question in questions}

__all__ = ["QUESTIONS", "SECTIONS", "Question"]
